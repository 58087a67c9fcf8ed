"""Finding the videos whose vectors have the greatest inner product with a query."""

from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.models.stages import best
from nextwatch.store.settings import Settings

Vectors = NDArray[np.float32]


class IndexSettings(Settings):
    kind: Literal["exact"] = "exact"


class Index(Protocol):
    def search(self, query: Vectors, count: int) -> NDArray[np.intp]:
        """Rows of the video vectors, best first: `count` of them, or all if there are fewer."""


class Exact:
    def __init__(self, videos: Vectors) -> None:
        self._videos = videos

    def search(self, query: Vectors, count: int) -> NDArray[np.intp]:
        return best(self._videos @ query, count)


def build_index(videos: Vectors, users: Vectors, settings: IndexSettings) -> Index:
    """`users` are real queries, on which an approximate index is tuned."""
    return Exact(videos)
