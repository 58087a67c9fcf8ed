"""The videos that one model can offer, as rows of the catalogue."""

import threading

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving.arrays import Vectors
from nextwatch.serving.retrieval.charts import Chart
from nextwatch.serving.retrieval.newcomers import Newcomers
from nextwatch.store import clock
from nextwatch.store.catalogue import Catalogue, Mask, Rows
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models.bundle import Bundle
from nextwatch.store.models.top import best

# When filters leave no more videos than this, scoring them all is quicker than searching past the others.
_FEW = 20_000
# The publisher's clock may be a little ahead.
_EARLY = 5 * clock.MINUTE


class Inventory:
    def __init__(self, bundle: Bundle, catalogue: Catalogue) -> None:
        self.bundle = bundle
        self.catalogue = catalogue
        self.fresh = Chart(catalogue)
        self._videos = videos = bundle.retriever.videos
        self._rows = catalogue.rows(Texts(np.arange(len(videos.vectors), dtype=np.int32), videos.vocabulary))
        self.newcomers = Newcomers(catalogue, bundle.retriever.width)
        self._version = 0
        self._scheduled, self._next_due = self._rows[:0], np.inf
        self._following = threading.Lock()
        self.follow()

    def follow(self) -> None:
        """Take in what has changed in the catalogue, and the videos whose time has come.

        A video that the model does not know is fresh from when it was added, whenever it was published.
        """
        catalogue, now = self.catalogue, clock.now()
        if catalogue.version > self._version or now + _EARLY >= self._next_due:
            with self._following:
                version, changed = catalogue.version, catalogue.changed_since(self._version)
                rows = np.append(changed, self._scheduled[~np.isin(self._scheduled, changed)])
                published, is_scheduled = self._published(rows), self.is_scheduled(rows, now)
                is_new = catalogue.texts(rows).codes_in(self._videos.vocabulary) < 0
                since = np.fmax(published, np.where(is_new, catalogue.added.array[rows], np.nan))
                # These are often the very newest, and would crowd out all that can be shown.
                since[is_scheduled | (catalogue.values("available", "float64").array[rows] == 0)] = np.nan
                self.fresh.update(rows, since)
                self._scheduled, self._next_due = rows[is_scheduled], published[is_scheduled].min(initial=np.inf)
                self._version = version

    def is_scheduled(self, rows: Rows, now: int) -> Mask:
        return self._published(rows) > now + _EARLY

    def channels(self, rows: Rows) -> NDArray[np.int32]:
        """Their codes, which are negative for a video that has none."""
        return self.catalogue.values("channel_id").array[rows]

    def _published(self, rows: Rows) -> NDArray[np.float64]:
        return self.catalogue.values("published_at", "time").array[rows]

    def nearest(self, query: Vectors, count: int, allowed: Mask | None) -> Rows:
        """By inner product, best first. With `allowed` it may be short of `count`, unless that covers them all."""
        places = self._search(query, count, allowed)
        if not len(self.newcomers.rows):
            return self._rows[places]
        rows, scores = self.newcomers.scores(query, count, allowed)
        scores = np.concatenate([self._videos.vectors.take(places, axis=0) @ query, scores])
        return np.concatenate([self._rows[places], rows])[best(scores, count)]

    def _search(self, query: Vectors, count: int, allowed: Mask | None) -> NDArray[np.intp]:
        if allowed is None:
            return self.bundle.index.search(query, count)
        is_allowed = allowed.take(self._rows, mode="clip")
        if (total := int(np.count_nonzero(is_allowed))) <= max(_FEW, count):
            places = np.flatnonzero(is_allowed)
            return places[best(self._videos.vectors.take(places, axis=0) @ query, count)]
        places = self.bundle.index.search(query, count * len(self._rows) // total)
        return places[is_allowed[places]][:count]

    def directions(self, videos: Texts) -> Vectors:
        """What each video is like, as a unit vector. It is all zeros for one that has no vector."""
        vectors = self._videos.lookup(videos)[:, :-1]
        if len(self.newcomers.rows):
            np.fmax(vectors, self.newcomers.videos.lookup(videos)[:, :-1], out=vectors)
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
        return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 0)

    def similar(self, direction: Vectors, count: int, allowed: Mask | None) -> Rows:
        """By cosine, among more that were found by inner product."""
        if not direction.any():
            return self._rows[:0]
        rows = self.nearest(np.append(direction, np.float32(0)), count + max(count, 100), allowed)
        return rows[best(self.directions(self.catalogue.texts(rows)) @ direction, count)]
