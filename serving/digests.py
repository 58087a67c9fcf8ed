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
    items = _mix(bits, np.arange(bits.shape[1], 0, -1))
    return np.where(columns.is_missing(column), np.uint64(0), items).sum(axis=1, dtype=np.uint64)


def digests(bits: Hashes, counts: NDArray[np.int64]) -> Hashes:
    """One for each consecutive run of rows, with these lengths. It changes if two rows swap values."""
    ends = np.cumsum(counts)
    places = np.arange(len(bits)) - (ends - counts).repeat(counts)
    totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(_mix(bits, places + 1))])
    return totals[ends] - totals[ends - counts]


def _mix(bits: Hashes, places: NDArray[np.int64]) -> Hashes:
    mixed = bits + places.astype(np.uint64) * _GOLDEN
    for _ in range(2):
        mixed ^= mixed >> np.uint64(32)
        mixed *= _GOLDEN
    return mixed
