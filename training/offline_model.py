"""A bundle on the offline join, for judging it and for exporting its vectors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import clock, duck
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.filters import reasons_to_drop
from nextwatch.store.features.fit import Embedding
from nextwatch.store.features.history import History
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.log import Log
from nextwatch.store.models.bundle import Bundle
from nextwatch.store.models.heads import Prediction
from nextwatch.store.models.inputs import CANDIDATE, RETRIEVAL_SCORE
from nextwatch.store.models.stages import Retriever
from nextwatch.training import as_served
from nextwatch.training.samples import Samples, SampleSource

USER_VECTOR = "_user_vector"


def present(log: Log) -> tuple[int, int]:
    """The log's position, and a time at which all of it is known."""
    newest = log.newest()
    return newest.position, max(clock.now(), newest.stamp) + 1


@dataclass(frozen=True)
class OfflineModel:
    """It reads the log up to `position`, by the definitions that it was trained under."""

    store: FeatureStore
    bundle: Bundle
    position: int

    def with_features(self, rows: Samples, names: Iterable[str]) -> Samples:
        """The rows with those of these features that they lack, each as of its own time."""
        definitions = self.bundle.manifest.definitions
        plan = Plan(definitions, [name for name in names if name not in rows.columns])
        return rows | as_served.join(self.store, plan, rows, self.bundle.fit, self.position)

    def with_users(self, rows: Samples) -> Samples:
        """The rows with the retriever's features, and the `USER_VECTOR` that it makes of them."""
        rows = self.with_features(rows, self.bundle.retriever.spec.inputs.features)
        return rows | {USER_VECTOR: self.bundle.retriever.user_vectors(rows.columns, len(rows))}

    def catalogue(self, until: int) -> tuple[Vocabulary, NDArray[np.int64]]:
        """Every video, and since when each exists. One that has left the log never does."""
        with duck.connect() as db:
            known = dict(SampleSource(History(db, self.store.workspace.log, self.position), until, {}).videos())
        videos = Vocabulary([*self.bundle.retriever.videos.vocabulary.terms(), *known])
        return videos, np.array([known.get(video, clock.NEVER) for video in videos.terms()], np.int64)

    def extended(self, videos: Vocabulary, at: int) -> Retriever:
        """The retriever, with a vector for every video of the `catalogue` if it can make them from content."""
        retriever = self.bundle.retriever
        new = Texts(np.arange(len(retriever.videos.vectors), len(videos), dtype=np.int32), videos)
        if not retriever.content or not len(new):
            return retriever
        rows = Samples({CANDIDATE: new, REQUEST_TIME: columns.times(np.full(len(new), at))})
        features = self.with_features(rows, retriever.content.spec.inputs.features).columns
        vectors = np.vstack([retriever.videos.vectors, retriever.content.vectors(features, len(new))])
        return replace(retriever, videos=Embedding(videos, vectors))

    def filtered(self, pairs: Samples) -> NDArray[np.float64]:
        """Minus infinity for a video that the service `filters` drops, and 0 for any other."""
        definitions = self.bundle.manifest.definitions
        features = self.with_features(pairs, map(definitions.resolve, definitions.service("filters"))).columns
        is_dropped = reduce(np.logical_or, reasons_to_drop(features).values(), np.zeros(len(pairs), bool))
        return np.where(is_dropped, -np.inf, 0)

    def ranked(self, pairs: Samples) -> NDArray[np.float64]:
        return self.predicted(pairs).score

    def predicted(self, pairs: Samples) -> Prediction:
        """By the ranker, for rows that came through `with_users`."""
        retriever, ranker = self.bundle.retriever, self.bundle.ranker
        assert ranker
        features = self.with_features(pairs, self.bundle.manifest.features).columns
        scores = retriever.scores(pairs.numbers(USER_VECTOR), pairs.texts(CANDIDATE), features)
        return ranker.predict(features | {RETRIEVAL_SCORE: scores}, len(pairs))
