"""What a ranker learns, whatever its architecture. Every logit has a weighted logistic loss, with its own target."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.heads import CLICK, QUANTILE, ByLength, Chance, Heads
from nextwatch.store.specs import Spec
from nextwatch.training.rankers.base import Labelled, Objective, RankerModel, RankingTask
from nextwatch.training.rankers.watch_times import thresholds_and_gains

Floats = NDArray[np.float32]

SAMPLE_ROWS = 300_000
_LEAST_POSITIVES = 20
_QUANTILES = 64
# How much each loss counts. Weighted logistic regression counts 1, as does an outcome that is not part of the score.
_DISTRIBUTION, _SCORED = 3.0, 8.0


class Targets(NamedTuple):
    """Shape (rows, logits): each target is from 0 to 1."""

    values: Floats
    weights: Floats


class Goal(Spec):
    """An objective fitted to the training rows. Its logits come first, and then one for each of the `outcomes`."""

    objective: Objective
    # With the weight of each one's loss.
    outcomes: dict[str, float] = {}
    thresholds: ByLength | None = None
    gains: ByLength | None = None
    mean_watch: float = 1
    # Watch times, and the share of impressions below each.
    quantiles: tuple[list[float], list[float]] = ([], [])

    @classmethod
    def of(cls, model: RankerModel, task: RankingTask, objective: Objective, *, frugal: bool = False) -> Self:
        """frugal: Each logit is costly, so learn only the outcomes that the score needs."""
        objective = objective if task.predicts_seconds else "click"
        learnable = learnable_outcomes(task.training)
        if lacking := [name for name, weight in model.weights.items() if weight and name not in learnable]:
            raise NextwatchError(
                f"ranker.weights.{lacking[0]}: under {_LEAST_POSITIVES} of the ranker's impressions led to a "
                f"{lacking[0]}. Import more of them, or leave that weight out."
            )
        scored = {str(name): _SCORED for name, weight in model.weights.items() if weight}
        outcomes = dict.fromkeys([] if frugal else learnable, 1.0) | scored
        if objective == "click":
            return cls(objective=objective, outcomes={name: own for name, own in outcomes.items() if name != CLICK})
        outcomes |= {QUANTILE: model.auxiliary} if model.auxiliary and not frugal else {}
        rows = (task.training if objective == "distribution" else task.training.without_features()).at_most(SAMPLE_ROWS)
        goal = cls(objective=objective, outcomes=outcomes, quantiles=_quantiles(rows))
        if objective == "distribution":
            thresholds, gains = thresholds_and_gains(rows, task.inputs, model.length)
            mean_watch = float(rows.labels[rows.labels > 0].mean())
            goal = goal.model_copy(update={"thresholds": thresholds, "gains": gains, "mean_watch": mean_watch})
        return goal

    @property
    def own_logits(self) -> int:
        return len(self.thresholds.rows[0]) if self.thresholds else 1

    def targets(self, rows: Labelled) -> Targets:
        values = np.empty((len(rows), self.own_logits + len(self.outcomes)), np.float32)
        weights, seconds = np.ones_like(values), rows.labels
        if self.thresholds and self.gains:
            values[:, : self.own_logits] = seconds[:, None] > self.thresholds.at(rows.batch)
            # A threshold counts by the seconds that hang on it, as in the continuous ranked probability score.
            weights[:, : self.own_logits] = self.gains.at(rows.batch) * (_DISTRIBUTION / self.mean_watch)
        elif self.objective == "weighted":
            # Each row is a negative once, and a positive as heavy as its watch time. So the odds are exactly the mean.
            values[:, 0], weights[:, 0] = seconds / (1 + seconds), 1 + seconds
        else:
            values[:, 0] = rows.clicked
            if self.objective == "weighted_paper":
                weights[:, 0] = np.where(rows.clicked, seconds, 1)
        for column, name in enumerate(self.outcomes, self.own_logits):
            if name == QUANTILE:
                values[:, column], weights[:, column] = np.interp(seconds, *self.quantiles), self.outcomes[name]
            else:
                outcome = outcome_of(rows, name)
                values[:, column], weights[:, column] = outcome == 1, (outcome == outcome) * self.outcomes[name]
        return Targets(values, weights * rows.weights[:, None])

    def heads(self, model: RankerModel) -> Heads:
        """Not calibrated yet."""
        chances = {CLICK: Chance(column=0 if self.objective == "click" else None)}
        chances |= {name: Chance(column=column) for column, name in enumerate(self.outcomes, self.own_logits)}
        weights = {str(name): weight for name, weight in model.weights.items() if weight and name in chances}
        if self.objective == "click":
            return Heads(kind="click", chances=chances, weights=weights)
        return Heads(kind="distribution" if self.gains else "log", gains=self.gains, chances=chances, weights=weights)


def learnable_outcomes(rows: Labelled) -> list[str]:
    return [CLICK, *(name for name, own in rows.outcomes.items() if np.nansum(own) >= _LEAST_POSITIVES)]


def outcome_of(rows: Labelled, name: str) -> Floats:
    if name == CLICK:
        return rows.clicked.astype(np.float32)
    return rows.outcomes.get(name, np.full(len(rows), np.nan, np.float32))


def _quantiles(rows: Labelled) -> tuple[list[float], list[float]]:
    shares = np.linspace(0, 1, _QUANTILES + 1)
    seconds = np.quantile(rows.labels, shares, weights=rows.weights, method="inverted_cdf")
    # Equal times share the middle of their range.
    distinct, place, counts = np.unique(seconds, return_inverse=True, return_counts=True)
    return distinct.tolist(), (np.bincount(place, shares) / counts).tolist()
