"""What every retriever is given, and what it returns."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.fit import Embedding
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.bundle import RETRIEVABLE
from nextwatch.store.models.inputs import Inputs
from nextwatch.store.models.stages import Retriever, StageSpec
from nextwatch.store.settings import Settings
from nextwatch.training.candidates import Watched
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.content import Described
from nextwatch.training.samples import Samples


@dataclass(frozen=True)
class RetrievalTask:
    """Predict each watch's video, among `videos`, from the features as they were when it began.

    `content` and `uploaded` have a row for each of `videos`, if anything is known.
    `passes` is set, and `validation` empty, once an earlier run has found how long to train.
    With a `start`, training goes on from there: over all the watches at once, or `by_day` in their order.
    """

    watches: Samples
    validation: Samples
    inputs: Inputs
    videos: Vocabulary
    watched: Watched
    content: Described | None
    uploaded: NDArray[np.datetime64] | None
    seed: int
    passes: float | None = None
    start: Checkpoint | None = None
    by_day: bool = False

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        return self.watches.texts("video_id").codes_in(self.videos)


class Trained(NamedTuple):
    """With how many passes over the watches it took, and what a later run can go on from."""

    retriever: Retriever
    passes: float = 0
    checkpoint: Checkpoint | None = None


class RetrieverModel(Settings):
    """A retriever's settings, and how to train it."""

    name: str

    @abstractmethod
    def train(self, task: RetrievalTask) -> Trained: ...

    def _retriever(
        self, watches: Samples, videos: Embedding, inputs: Inputs, model: bytes, known: dict[str, Vocabulary]
    ) -> Retriever:
        # Centring changes no order. It makes 0 the score of the typical watch, for every user and in
        # every run, so that the ranker can read the scores of a retriever that was fitted again.
        ids, vectors = videos.vocabulary, videos.vectors
        shares = np.bincount(watches.texts("video_id").codes_in(ids), user_shares(watches), len(ids))
        centred = Embedding(ids, vectors - (shares / shares.sum()).astype(np.float32) @ vectors)
        return Retriever(StageSpec(name=self.name, inputs=inputs), model, known | {RETRIEVABLE: ids}, centred)


def user_shares(watches: Samples) -> NDArray[np.float64]:
    """Each watch's share of its user's."""
    users = watches.texts("user_id").codes
    return 1 / np.bincount(users)[users]
