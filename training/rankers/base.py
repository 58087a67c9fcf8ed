"""What every ranker is given, and what it returns."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.inputs import Batch, Inputs
from nextwatch.store.models.runtimes import Format
from nextwatch.store.settings import Settings


@dataclass(frozen=True)
class Labelled:
    """A label is the seconds watched or, where the log has no watch times, 1 or 0."""

    batch: Batch
    labels: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class RankingTask:
    """`validation` can be empty."""

    training: Labelled
    validation: Labelled
    inputs: Inputs
    vocabularies: dict[str, Vocabulary]
    seed: int


class RankerModel(Settings):
    """A ranker's settings, and how to train it."""

    name: str
    # Features of the ranking service to leave out, as patterns: "watch_recency:*".
    without: tuple[str, ...] = ()

    @abstractmethod
    def train(self, task: RankingTask) -> tuple[Format, bytes]:
        """An exported model that gives the logarithm of each row's expected label."""
