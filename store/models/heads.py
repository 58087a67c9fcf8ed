"""From a ranker's logits to expected watch time, the chances of other outcomes, and a score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.models.inputs import NUMBERS, Batch
from nextwatch.store.specs import Spec

Floats = NDArray[np.floating[Any]]

CLICK = "click"
# The share of all impressions that are watched for less time than this one.
QUANTILE = "quantile"


@dataclass(frozen=True)
class Prediction:
    """`expected` is seconds, or the chance of a click. `hidden` is the last layer's input, which trees lack."""

    expected: NDArray[np.float64]
    score: NDArray[np.float64]
    chances: dict[str, Floats]
    hidden: NDArray[np.float32] | None = None

    @staticmethod
    def joined(parts: Sequence["Prediction"]) -> "Prediction":
        if len(parts) == 1:
            return parts[0]
        hidden = [part.hidden for part in parts if part.hidden is not None]
        return Prediction(
            np.concatenate([part.expected for part in parts]),
            np.concatenate([part.score for part in parts]),
            {name: np.concatenate([part.chances[name] for part in parts]) for name in parts[0].chances},
            np.concatenate(hidden) if hidden else None,
        )

    @property
    def merit(self) -> NDArray[np.float64]:
        """The score on a log scale. One that is not positive, as a dislike can make it, stays below all that are."""
        return np.log(self.score.clip(1e-300)) + self.score.clip(max=0)


class ByLength(Spec):
    """Rows of seconds that depend on a video's length: one at each knot, and a last for an unknown length."""

    # The column of a batch's numbers that holds the length, and logarithms of lengths.
    column: int | None
    knots: list[float]
    rows: list[list[float]]

    def places(self, batch: Batch) -> Floats:
        """Among `rows`; a fraction between two knots."""
        if self.column is None:
            return np.zeros(len(batch[NUMBERS]))
        lengths = np.log(batch[NUMBERS][:, self.column].clip(1e-3))
        return np.where(lengths == lengths, np.interp(lengths, self.knots, range(len(self.knots))), len(self.knots))

    def at(self, batch: Batch) -> NDArray[np.float32]:
        parts, below = np.modf(self.places(batch))
        rows, rises = self._table.take(below.astype(np.intp), axis=1)
        return rows + parts.astype(np.float32)[:, None] * rises

    @cached_property
    def _table(self) -> NDArray[np.float32]:
        rows = np.array(self.rows, np.float32)
        return np.stack([rows, np.diff(rows, axis=0, append=rows[-1:])])


class Chance(Spec):
    """A line through one of the logits or, with no column, through the log of the expected label."""

    column: int | None = None
    slope: float = 1
    offset: float = 0


class Lean(Spec):
    """At each of some logarithms of expected watch time, the quantile logit that is `usual` there."""

    logs: list[float]
    usual: list[float]
    strength: float

    def shifts(self, logs: Floats, quantiles: Floats) -> Floats:
        """They fade above the median, so that they hardly change the top of a feed."""
        unusual = (quantiles - np.interp(logs, self.logs, self.usual)).clip(-1, 1)
        return self.strength * unusual * 2 * sigmoid(self.logs[len(self.logs) // 2] - logs)


class Heads(Spec):
    """What the first logit is: the log of the expected label, or that of a click.

    For a distribution there is one logit for each of some rising watch times, that of watching longer, and
    `gains` has the seconds that passing each adds.
    """

    kind: Literal["log", "click", "distribution"] = "log"
    gains: ByLength | None = None
    lean: Lean | None = None
    # Calibration multiplies the log of the expected label by this.
    slope: float = 1
    chances: dict[str, Chance] = {}
    # What each outcome adds to the score, in the units of the expected label.
    weights: dict[str, float] = {}

    def log_expected(self, logits: Floats, batch: Batch) -> NDArray[np.float64]:
        """From logits of shape (rows, columns). The stage's offset is still to be added."""
        if self.kind == "click":
            return -np.logaddexp(0, -self.logit(CLICK, logits, logits[:, 0]), dtype=np.float64)
        logs = logits[:, 0]
        if self.gains:
            gains = self.gains.at(batch)
            logs = np.log(np.einsum("ij,ij->i", sigmoid(logits[:, : gains.shape[1]]), gains))
        if self.lean:
            logs = logs + self.lean.shifts(logs, logits[:, self.chances[QUANTILE].column])
        return self.slope * logs.astype(np.float64)

    def logit(self, outcome: str, logits: Floats, log_expected: Floats) -> Floats:
        line = self.chances[outcome]
        return line.offset + line.slope * (log_expected if line.column is None else logits[:, line.column])

    def prediction(self, logits: Floats, log_expected: Floats, hidden: NDArray[np.float32] | None) -> Prediction:
        expected = np.exp(log_expected, dtype=np.float64)
        chances = {name: sigmoid(self.logit(name, logits, log_expected)) for name in self.chances if name != QUANTILE}
        return Prediction(expected, self.score(expected, chances), chances, hidden)

    def score(self, expected: NDArray[np.float64], chances: dict[str, Floats]) -> NDArray[np.float64]:
        score = expected
        for name, weight in self.weights.items():
            score = score + weight * chances[name]
        return score


def sigmoid(logits: Floats) -> Floats:
    """Never quite 0, so that it has a logarithm."""
    return 1 / (1 + np.exp(np.minimum(-logits, 80)))
