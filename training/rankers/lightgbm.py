"""Gradient-boosted trees: a booster for each logit."""

import time
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from nextwatch.store.models.runtimes import BOOSTER_SEPARATOR, flatten
from nextwatch.training.rankers.base import Labelled, Objective, RankerModel, RankingTask, Trained
from nextwatch.training.rankers.objectives import SAMPLE_ROWS, Goal, Targets

if TYPE_CHECKING:
    import lightgbm

# Trees memorise ids. Text features with more terms than this are left to the counts and the retrieval score.
_MOST_CATEGORIES = 200
_PIECE_ROWS = 65_536
# LightGBM refuses weights that are all 0, as are those of a threshold that equals the next.
_LEAST_WEIGHT = 1e-12


class LightGBMRanker(RankerModel):
    # A Tweedie loss suits labels that are mostly zero and long-tailed, and needs one booster.
    objective: Objective | Literal["tweedie"] = "tweedie"  # type: ignore[assignment]
    variance_power: float = Field(1.5, ge=1, lt=2)
    max_trees: PositiveInt = 400
    leaves: int = Field(31, ge=2)
    leaf_rows: PositiveInt = 200
    feature_share: float = Field(0.7, gt=0, le=1)
    l2: NonNegativeFloat = 10
    learning_rate: PositiveFloat = 0.05
    patience: PositiveInt = 30

    def train(self, task: RankingTask) -> Trained:
        import lightgbm

        began = time.perf_counter()
        goal = Goal.of(self, task, "weighted" if self.objective == "tweedie" else self.objective, frugal=True)
        table = _Table(task, self.position)
        parameters = self._parameters(task)
        parts = [rows for rows in (task.training, task.validation) if len(rows)]
        data = table.datasets(parts, parameters)

        boosters = []
        for column in range(goal.own_logits + len(goal.outcomes)):
            is_tweedie = self.objective == "tweedie" and goal.objective != "click" and not column
            targets = [Targets(r.labels, r.weights) if is_tweedie else _targets(goal, r, column) for r in parts]
            for (values, weights), dataset in zip(targets, data, strict=True):
                dataset.set_label(np.asarray(values))
                # `set_weight` would keep the last weights if given all ones.
                dataset.set_field("weight", weights.clip(_LEAST_WEIGHT))
            # Validation may say nothing of an outcome, as when all its conversions are still open.
            held_out = data[1:] if targets[-1].weights.any() else []
            course = {
                "objective": "tweedie" if is_tweedie else "cross_entropy",
                "early_stopping_round": self.patience if held_out else 0,
            }
            boosters.append(lightgbm.train(parameters | course, data[0], self.max_trees, held_out))
        content = BOOSTER_SEPARATOR.join(booster.model_to_string() for booster in boosters).encode()
        return Trained("lightgbm", content, goal.heads(self), len(task.training) / (time.perf_counter() - began))

    def _parameters(self, task: RankingTask) -> dict[str, Any]:
        return {
            "tweedie_variance_power": self.variance_power,
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": min(self.leaf_rows, len(task.training) // 50 + 1),
            "feature_fraction": self.feature_share,
            "lambda_l2": self.l2,
            "seed": task.seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }


class _Table:
    """Rows as LightGBM takes them. The position is a last column, less its median: so 0 serves all alike."""

    def __init__(self, task: RankingTask, position: bool) -> None:
        first_text = sum(task.inputs.numbers.values())
        sizes = [len(task.vocabularies[vocabulary]) for vocabulary in task.inputs.texts.values()]
        self._texts = dict(enumerate(sizes, first_text))
        known = task.training.without_features().at_most(SAMPLE_ROWS).positions
        known = known[known == known]
        self._usual = float(np.median(known)) if position and len(set(known)) > 1 else None

    def matrix(self, rows: Labelled) -> NDArray[np.float64]:
        matrix = flatten(rows.batch)
        matrix[:, [column for column, size in self._texts.items() if size > _MOST_CATEGORIES]] = 0
        positions = [] if self._usual is None else [np.nan_to_num(rows.positions - self._usual)]
        return np.column_stack([matrix, *positions]).astype(np.float64)

    def datasets(self, parts: list[Labelled], parameters: dict[str, Any]) -> list["lightgbm.Dataset"]:
        """Each is read in pieces, and kept as a byte a value."""
        import lightgbm

        lightgbm.Sequence.register(_Pieces)
        data: list[lightgbm.Dataset] = []
        for rows in parts:
            pieces: Any = _Pieces(self, rows)
            first = data[0] if data else None
            dataset = lightgbm.Dataset(
                pieces, np.asarray(rows.labels), first, categorical_feature=list(self._texts), params=parameters
            )
            data.append(dataset.construct())
        return data


class _Pieces:
    """A `lightgbm.Sequence`. It is asked for single rows in rising order, so the last piece is kept."""

    batch_size = _PIECE_ROWS

    def __init__(self, table: _Table, rows: Labelled) -> None:
        self._table, self._rows = table, rows
        self._start, self._piece = -1, np.empty(0)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: int | slice) -> NDArray[np.float64]:
        if isinstance(rows, slice):
            return self._table.matrix(self._rows[rows])
        if (start := rows - rows % _PIECE_ROWS) != self._start:
            self._start, self._piece = start, self[start : start + _PIECE_ROWS]
        # A view would keep the whole piece alive.
        return self._piece[rows - start].copy()


def _targets(goal: Goal, rows: Labelled, column: int) -> Targets:
    pieces = (goal.targets(rows[start : start + _PIECE_ROWS]) for start in range(0, len(rows), _PIECE_ROWS))
    return Targets(*np.hstack([np.stack([values[:, column], weights[:, column]]) for values, weights in pieces]))
