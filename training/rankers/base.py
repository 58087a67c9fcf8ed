"""What every ranker is given, and what it returns."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat

from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.heads import Heads
from nextwatch.store.models.inputs import Batch, Inputs
from nextwatch.store.models.runtimes import Format
from nextwatch.store.models.stages import Segment
from nextwatch.store.settings import Settings
from nextwatch.store.shards import Sharding
from nextwatch.training.checkpoints import Checkpoint

Objective = Literal["distribution", "weighted", "weighted_paper", "click"]
Outcome = Literal["click", "like", "dislike", "convert"]


@dataclass(frozen=True)
class Labelled:
    """Encoded impressions. Any array may be mapped from a file."""

    batch: Batch
    # The seconds watched or, where the log has no watch times, 1 or 0.
    labels: NDArray[np.float32]
    clicked: NDArray[np.bool_]
    # How many impressions each row stands for.
    weights: NDArray[np.float32]
    # NaN where unknown.
    positions: NDArray[np.float32]
    # By event: 1, 0, or NaN where there is nothing to learn from the row.
    outcomes: Mapping[str, NDArray[np.float32]]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> "Labelled":
        return Labelled(
            {name: np.asarray(array[rows]) for name, array in self.batch.items()},
            np.asarray(self.labels[rows]),
            np.asarray(self.clicked[rows]),
            np.asarray(self.weights[rows]),
            np.asarray(self.positions[rows]),
            {name: np.asarray(array[rows]) for name, array in self.outcomes.items()},
        )

    def without_features(self) -> "Labelled":
        """Rows can then be taken at little cost."""
        return replace(self, batch={})

    def at_most(self, rows: int) -> "Labelled":
        """A random sample, the same each time."""
        if len(self) <= rows:
            return self
        return self[np.sort(np.random.default_rng(0).choice(len(self), rows, replace=False))]


@dataclass(frozen=True)
class RankingTask:
    """`validation` can be empty. A network goes on from `start`, if there is one, whose ranker had `segments`.

    With `passes`, a network takes just so many over the training rows, which may be none.
    """

    training: Labelled
    validation: Labelled
    inputs: Inputs
    vocabularies: dict[str, Vocabulary]
    seed: int
    predicts_seconds: bool
    start: Checkpoint | None = None
    segments: tuple[Segment, ...] = ()
    passes: int | None = None
    # Its engine does the training. By default this process does.
    sharding: Sharding | None = None


class Trained(NamedTuple):
    """An exported model, how to read its logits, and how many rows it learned from a second."""

    format: Format
    content: bytes
    heads: Heads
    rows_per_second: float
    weights: Checkpoint | None = None


class RankerModel(Settings):
    """A ranker's settings, and how to train it."""

    name: str
    # Features of the ranking service to leave out, as patterns: "watch_recency:*".
    without: tuple[str, ...] = ()
    # With no watch times it is always "click".
    objective: Objective = "distribution"
    # The feature that holds a video's length, for the distribution.
    length: str = "duration_seconds"
    # What each outcome adds to `score`: in seconds, or in clicks if those are the objective.
    weights: dict[Outcome, float] = {}
    # Whether to learn the effect of an impression's position apart, and leave it out when serving.
    position: bool = True
    calibrate: bool = True
    # The weight of the quantile head's loss.
    auxiliary: NonNegativeFloat = 8
    # How much of the predictions' variance calibration may spend on favouring likely watches over long shots.
    steadiness: float = Field(0.04, ge=0, le=1)

    @abstractmethod
    def train(self, task: RankingTask) -> Trained: ...
