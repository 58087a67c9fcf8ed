"""What every retriever is given, and what it returns."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.fit import Embedding
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.bundle import RETRIEVABLE
from nextwatch.store.models.inputs import Inputs
from nextwatch.store.models.stages import Retriever, StageSpec
from nextwatch.store.settings import Settings
from nextwatch.training.samples import Samples


@dataclass(frozen=True)
class RetrievalTask:
    """Predict each watch's video, among `videos`, from the features as they were when it began.

    `rounds` is set, and `validation` empty, once an earlier run has found how long to train.
    """

    watches: Samples
    validation: Samples
    inputs: Inputs
    videos: Vocabulary
    seed: int
    rounds: int | None = None

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        return self.watches.texts("video_id").codes_in(self.videos)

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """Each watch's share, where every user has the same in all."""
        users = self.watches.texts("user_id").codes
        weights = 1 / np.bincount(users)[users]
        return weights / weights.sum()


class RetrieverModel(Settings):
    """A retriever's settings, and how to train it."""

    name: str

    @abstractmethod
    def train(self, task: RetrievalTask) -> tuple[Retriever, int]:
        """The retriever, and for how many rounds it was trained."""

    def _retriever(
        self,
        task: RetrievalTask,
        vectors: NDArray[Any],
        inputs: Inputs,
        model: bytes,
        known: dict[str, Vocabulary],
    ) -> Retriever:
        # Centring changes no order. It makes 0 the score of the typical watch, for every user and in
        # every run, so that the ranker can read the scores of a retriever that was fitted again.
        typical = np.bincount(task.labels, task.weights, len(vectors)) @ vectors
        videos = Embedding(task.videos, (vectors - typical).astype(np.float32))
        return Retriever(StageSpec(name=self.name, inputs=inputs), model, known | {RETRIEVABLE: task.videos}, videos)
