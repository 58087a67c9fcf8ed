"""Hashes of feature values that depend on every bit, and not on which path computed them."""

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features import columns
from nextwatch.store.features.columns import Column
from nextwatch.store.features.vocabulary import Texts

Hashes = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def row_bits(column: Column) -> Hashes:
    """For a number or a time, its own bits. For a text or a list, a hash. A list's padding does not count."""
    if isinstance(column, Texts):
        bits = column.vocabulary.hashes(column.codes)
    else:
        bits = np.ascontiguousarray(column).view(f"u{column.dtype.itemsize}").astype(np.uint64, copy=False)
    if column.ndim == 1:
        return bits
    items = _mix(bits + _salts(np.arange(bits.shape[1], 0, -1)))
    return np.einsum("ij,ij->i", items, ~columns.is_missing(column))


class Digester:
    """Gives a digest for each consecutive run of rows, with these lengths. It changes if two rows swap values."""

    def __init__(self, counts: NDArray[np.int64]) -> None:
        starts = np.cumsum(counts) - counts
        self._salts = _salts(np.arange(1, counts.sum() + 1) - starts.repeat(counts))
        self._has_rows = counts > 0
        self._starts = starts[self._has_rows]

    def __call__(self, bits: Hashes) -> Hashes:
        """Along the last axis."""
        digests = np.zeros((*bits.shape[:-1], len(self._has_rows)), np.uint64)
        digests[..., self._has_rows] = np.add.reduceat(_mix(bits + self._salts), self._starts, axis=-1)
        return digests


def _salts(places: NDArray[np.int64]) -> Hashes:
    return places.astype(np.uint64) * _GOLDEN


def _mix(bits: Hashes) -> Hashes:
    """In place."""
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= _GOLDEN
    return bits
