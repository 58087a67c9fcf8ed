"""The index that scores every video."""

import numpy as np

from nextwatch.store.models.index.base import Files, IndexSpec, Rows, Vectors
from nextwatch.store.models.top import best


class Exact:
    spec = IndexSpec()

    def __init__(self, videos: Vectors) -> None:
        self._videos = videos
        # With a bias alone, every user gets the same order.
        self._order = best(videos[:, 0], len(videos)) if videos.shape[1] == 1 else None

    def search(self, query: Vectors, count: int) -> Rows:
        if self._order is not None and query[0] >= 0:
            return self._order[:count].copy()
        return nearest(self._videos, query, count)

    def files(self) -> Files:
        return {}


def nearest(videos: Vectors, query: Vectors, count: int) -> Rows:
    # A matrix product would share a large catalogue out among threads, and round a row's score by its place.
    return best(np.vecdot(videos, query), count)
