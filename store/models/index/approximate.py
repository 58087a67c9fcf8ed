"""Searching by a sketch of the vectors, and scoring only its shortlist exactly."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.models.index.base import Effort, Files, IndexSpec, Rows, Vectors
from nextwatch.store.models.index.exact import nearest

# Past this share of the videos, gathering a shortlist costs more than reading them all in order.
_LONGEST_SHORTLIST = 0.25
_STANDARD_ERRORS = 3


class Sketch(Protocol):
    def shortlist(self, query: Vectors, size: int, probes: int) -> Rows:
        """About `size` likely rows in any order, or fewer if the probed cells hold no more."""

    def tune(self, videos: Vectors, queries: Vectors, wanted: Rows, misses: float) -> Effort:
        """The least effort that misses no more than this share of `wanted`, which has a row for each query."""

    def files(self) -> Files: ...


class Approximate:
    def __init__(self, videos: Vectors, sketch: Sketch, spec: IndexSpec) -> None:
        assert spec.users and spec.similar
        self.spec, self.files = spec, sketch.files
        self._videos, self._sketch, self._users, self._similar = videos, sketch, spec.users, spec.similar

    def search(self, query: Vectors, count: int) -> Rows:
        return search(self._videos, self._sketch, self._users if query[-1] else self._similar, query, count)


def search(videos: Vectors, sketch: Sketch, effort: Effort, query: Vectors, count: int) -> Rows:
    """A larger count than the effort's gets more of it in proportion. A smaller one keeps its slack."""
    reach = max(count, effort.count)
    while (longest := reach * effort.shortlist // effort.count) < _LONGEST_SHORTLIST * len(videos):
        probes = math.ceil(reach * effort.probes / effort.count)
        rows = sketch.shortlist(query, longest - max(effort.count - count, 0), probes)
        if len(rows) >= count:
            return rows[np.argsort(np.vecdot(videos.take(rows, axis=0), -query))[:count]]
        reach *= 2
    return nearest(videos, query, count)


def depth_for(depths: NDArray[np.integer], misses: float) -> int:
    """How deep to look, to miss no more than this share even on other queries.

    `depths` has a row for each query, with the place (from 0) at which each of its true nearest comes up.
    """
    ladder = np.unique(np.geomspace(1, depths.max() + 1, 200).round())
    missed = 1 - np.array([np.sort(row).searchsorted(ladder) for row in depths]) / depths.shape[1]
    bound = missed.mean(axis=0) + _STANDARD_ERRORS * missed.std(axis=0) / math.sqrt(len(depths))
    return int(ladder[np.argmax(bound <= misses)])
