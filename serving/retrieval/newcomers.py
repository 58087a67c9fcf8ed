"""Vectors, from their content, for the videos that were added after a model was trained."""

import threading

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving.live import LiveModel
from nextwatch.store.catalogue import Catalogue, Mask, Rows
from nextwatch.store.feature_store import request_time
from nextwatch.store.features.fit import Embedding
from nextwatch.store.features.vocabulary import Vocabulary, with_room
from nextwatch.store.online.snapshot import Snapshot


class Newcomers:
    """They are few beside the index, and are searched exactly."""

    def __init__(self, catalogue: Catalogue, width: int) -> None:
        self._catalogue = catalogue
        self._version = 0
        self._placing = threading.Lock()
        # With spare rows at the end.
        self.videos = Embedding(Vocabulary(), np.full((1, width), np.nan, np.float32))
        self.rows: Rows = np.empty(0, np.int32)

    def scores(self, query: NDArray[np.float32], allowed: Mask | None) -> tuple[Rows, NDArray[np.float32]]:
        rows = self.rows
        # One whose import was undone is no longer stored.
        kept = ~np.isnan(self._catalogue.added.array[rows]) & (allowed is None or allowed.take(rows, mode="clip"))
        return rows[kept], (self.videos.vectors[: len(rows)] @ query)[kept]

    def follow(self, live: LiveModel, snapshot: Snapshot) -> None:
        """Place those that were added or edited, as far as both the catalogue and the snapshot know."""
        catalogue, head, retriever = self._catalogue, snapshot.head, live.bundle.retriever
        version = catalogue.version if catalogue.version <= head.position else head.catalogue
        if retriever.content is None or version <= self._version:
            return
        with self._placing:
            changed = catalogue.texts(catalogue.changed_since(self._version))
            new = changed[changed.codes_in(retriever.videos.vocabulary) < 0]
            if len(new) and version > self._version:
                features = live.content_plan.run(request_time(snapshot) | {"video_id": new}, snapshot, live.bundle.fit)
                placed, known = retriever.content.vectors(features, len(new)), self.videos.vocabulary
                self.videos = Embedding(known, with_room(self.videos.vectors, len(known) + len(new), np.nan))
                known.add(new.decode().tolist())
                self.videos.vectors[new.codes_in(known)] = placed
                self.rows = known.translate(np.arange(len(known), dtype=np.int32), catalogue.ids)
            self._version = max(version, self._version)
