"""Locality-sensitive hashing: a bit for the side of each random plane that a video's direction lies on.

Two directions differ in a bit with a chance of their angle over pi (Charikar, 2002). With the video's length and
bias, which are kept whole, the count of differing bits gives an estimate of its score.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.models.index.approximate import depth_for
from nextwatch.store.models.index.base import Effort, Files, Rows, Vectors, mapped

_FILES = ("planes.npy", "signatures.npy", "sizes.npy")
_BITS = 256
_COSINES = np.cos(np.linspace(0, np.pi, _BITS + 1), dtype=np.float32)
# As many videos as stay in the processor's cache.
_CHUNK = 32_768


class Hashed:
    def __init__(self, planes: Vectors, signatures: NDArray[np.uint64], sizes: Vectors) -> None:
        """A video has a column of `signatures`, and one of `sizes` with its length and bias."""
        self._planes, self._signatures, self._sizes = planes, signatures, sizes

    @classmethod
    def build(cls, videos: Vectors, users: Vectors, random: np.random.Generator) -> Self:
        directions, width = videos[:, :-1], videos.shape[1] - 1
        # Planes at right angles to each other estimate an angle better than independent ones.
        bases = np.linalg.qr(random.standard_normal((_BITS // width + 1, width, width)))[0]
        planes = np.hstack(list(bases))[:, :_BITS].astype(np.float32)
        signatures = np.vstack([_signed(directions[chunk], planes) for chunk in _chunks(len(videos))])
        return cls(planes, signatures.T.copy(), np.stack([np.linalg.norm(directions, axis=1), videos[:, -1]]))

    @classmethod
    def open(cls, path: Callable[[str], Path]) -> Self:
        return cls(*(mapped(path(name)) for name in _FILES))

    def files(self) -> Files:
        return dict(zip(_FILES, (self._planes, self._signatures, self._sizes), strict=True))

    def shortlist(self, query: Vectors, size: int, probes: int) -> Rows:
        return np.argpartition(self._estimates(query), -size)[-size:]

    def tune(self, videos: Vectors, queries: Vectors, wanted: Rows, misses: float) -> Effort:
        estimates = (-self._estimates(query) for query in queries)
        depths = [
            np.sort(own).searchsorted(own[rows], "right") - 1 for own, rows in zip(estimates, wanted, strict=True)
        ]
        return Effort(count=wanted.shape[1], shortlist=max(depth_for(np.array(depths), misses), wanted.shape[1]))

    def _estimates(self, query: Vectors) -> Vectors:
        signature, cosines = _signed(query[:-1], self._planes)[:, None], _COSINES * np.linalg.norm(query[:-1])
        lengths, biases = self._sizes
        estimates = np.empty(len(lengths), np.float32)
        for chunk in _chunks(len(lengths)):
            differing = np.bitwise_count(self._signatures[:, chunk] ^ signature).sum(axis=0, dtype=np.uint16)
            estimates[chunk] = cosines.take(differing) * lengths[chunk] + biases[chunk] * query[-1]
        return estimates


def _signed(directions: Vectors, planes: Vectors) -> NDArray[Any]:
    return np.packbits(directions @ planes > 0, axis=-1).view(np.uint64)


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)]
