"""Vectors, from their content, for the videos that were added after a model was trained."""

import threading
from typing import NamedTuple

import numpy as np

from nextwatch.serving.arrays import Places, Vectors
from nextwatch.serving.live import LiveModel
from nextwatch.serving.retrieval.blocks import Blocks
from nextwatch.store.catalogue import Catalogue, Mask, Rows
from nextwatch.store.feature_store import request_time
from nextwatch.store.features.fit import Embedding
from nextwatch.store.features.vocabulary import Texts, Vocabulary, with_room
from nextwatch.store.online.snapshot import Snapshot

# Up to this many are all scored.
_FEW = 20_000
# Past that, a search scores this many for each that it is to find, and at least the second number.
_REACH, _LEAST_REACH = 20, 6000
# Those placed since the blocks were made are scored too, and new blocks are made once they are this many.
_MOST_LOOSE = 4000
_CHUNK = 10_000
_NONE: Places = np.empty(0, np.intp)


class _Grouping(NamedTuple):
    blocks: Blocks
    # The catalogue's version that the blocks are of, and the places of those placed since, the latest last.
    version: int
    loose: Places


class Newcomers:
    """A video's place is its code in `videos`. Any thread may follow or search, while one at a time regroups."""

    def __init__(self, catalogue: Catalogue, width: int) -> None:
        self._catalogue = catalogue
        self._version = 0
        self._placing = threading.Lock()
        # These two have spare rows at the end.
        self.videos = Embedding(Vocabulary(), np.full((1, width), np.nan, np.float32))
        self._placed_at = np.zeros(1, np.int64)
        self.rows: Rows = np.empty(0, np.int32)
        self._grouping = _Grouping(Blocks(self.videos.vectors, _NONE), 0, _NONE)

    def scores(self, query: Vectors, count: int, allowed: Mask | None) -> tuple[Rows, Vectors]:
        """Of the allowed ones that may be among the `count` nearest."""
        places, rows = self._shortlist(query, count, allowed), self.rows
        # One whose import was undone is no longer stored.
        kept = ~np.isnan(self._catalogue.added.array[rows[places]])
        if allowed is not None:
            kept &= allowed.take(rows[places], mode="clip")
        places, vectors = places[kept], self.videos.vectors
        # Reading a few in order costs less than gathering them.
        scores = (vectors[: len(rows)] @ query)[places] if len(rows) <= _FEW else vectors.take(places, axis=0) @ query
        return rows[places], scores

    def follow(self, live: LiveModel, snapshot: Snapshot) -> None:
        """Place those that were added or edited, as far as both the catalogue and the snapshot know."""
        catalogue, head, retriever = self._catalogue, snapshot.head, live.bundle.retriever
        version = catalogue.version if catalogue.version <= head.position else head.catalogue
        if retriever.content is None or version <= self._version:
            return
        with self._placing:
            if version <= self._version:
                return
            changed = catalogue.texts(catalogue.changed_since(self._version))
            new = changed[changed.codes_in(retriever.videos.vocabulary) < 0]
            for start in range(0, len(new), _CHUNK):
                some = new[start : start + _CHUNK]
                features = live.content_plan.run(request_time(snapshot) | {"video_id": some}, snapshot, live.bundle.fit)
                self._put(some, retriever.content.vectors(features, len(some)), version)
            if len(new):
                known = self.videos.vocabulary
                self.rows = known.translate(np.arange(len(known), dtype=np.int32), catalogue.ids)
                self._set_blocks(self._grouping.blocks, self._grouping.version)
            self._version = version

    def regroup(self) -> None:
        """Make new blocks if they are due. That takes seconds for a million videos, so no request does it."""
        version, rows = self._version, self.rows
        if len(rows) > _FEW and len(self._grouping.loose) >= _MOST_LOOSE:
            blocks = Blocks(self.videos.vectors, np.flatnonzero(~np.isnan(self._catalogue.added.array[rows])))
            with self._placing:
                self._set_blocks(blocks, version)

    def _shortlist(self, query: Vectors, count: int, allowed: Mask | None) -> Places:
        rows, size = self.rows, max(_REACH * count, _LEAST_REACH)
        is_allowed = None if allowed is None else allowed.take(rows, mode="clip")
        total = len(rows) if is_allowed is None else int(np.count_nonzero(is_allowed))
        if total <= max(_FEW, size):
            return np.arange(total) if is_allowed is None else np.flatnonzero(is_allowed)
        blocks, version, loose = self._grouping
        places = blocks.shortlist(query, size * len(rows) // total)
        # After a large import only the latest are scored, until the others are in blocks.
        return np.concatenate([places[self._placed_at[places] <= version], loose[-max(_FEW, size) :]])

    def _put(self, videos: Texts, vectors: Vectors, version: int) -> None:
        """The arrays grow first, since other threads look videos up."""
        known = self.videos.vocabulary
        self.videos = Embedding(known, with_room(self.videos.vectors, len(known) + len(videos), np.nan))
        self._placed_at = with_room(self._placed_at, len(known) + len(videos), 0)
        known.add(videos.decode().tolist())
        places = videos.codes_in(known)
        self.videos.vectors[places], self._placed_at[places] = vectors, version

    def _set_blocks(self, blocks: Blocks, version: int) -> None:
        loose = np.flatnonzero(self._placed_at[: len(self.rows)] > version)
        self._grouping = _Grouping(blocks, version, loose[self._placed_at[loose].argsort(kind="stable")])
