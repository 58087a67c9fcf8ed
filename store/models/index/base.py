"""What an index is, and what a bundle stores of one."""

from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.specs import Spec

Vectors = NDArray[np.float32]
Rows = NDArray[np.intp]
# By name. An array is stored as .npy.
Files = dict[str, bytes | NDArray[Any]]

_MAPPED_FROM_BYTES = 2**24


class Effort(Spec):
    """A search for `count` videos looks in `probes` cells, and scores the `shortlist` likeliest videos exactly."""

    count: int
    shortlist: int
    probes: int = 0
    # The share of the true nearest that it found, for queries that it was not tuned on.
    recall: float = 0


class IndexSpec(Spec):
    """The effort differs between a user's query, and a video's vector with a bias of 0."""

    kind: Literal["exact", "faiss", "lsh"] = "exact"
    users: Effort | None = None
    similar: Effort | None = None


class Index(Protocol):
    """Threads can share one. A search uses one thread, and gives the same answer every time."""

    spec: IndexSpec

    def search(self, query: Vectors, count: int) -> Rows:
        """Rows of the video vectors, by exact score: `count` of them, or all if there are fewer."""

    def files(self) -> Files:
        """What a bundle stores of it, besides the vectors."""


def mapped(path: Path) -> NDArray[Any]:
    """A stored array. A large one is not read, so that every worker shares the system's one copy."""
    return np.asarray(np.load(path, mmap_mode="r" if path.stat().st_size >= _MAPPED_FROM_BYTES else None))
