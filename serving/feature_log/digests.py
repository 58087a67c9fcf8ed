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


def terms(bits: Hashes, places: NDArray[np.int64]) -> Hashes:
    """What rows add to their digest, at these places in it from 0. So it changes if two rows swap values."""
    return _mix(bits + _salts(places + 1))


def of_runs(bits: Hashes, counts: NDArray[np.int64]) -> Hashes:
    """A digest for each consecutive run along the last axis, with these lengths."""
    starts, has_rows = np.cumsum(counts) - counts, counts > 0
    digests = np.zeros((*bits.shape[:-1], len(counts)), np.uint64)
    places = np.arange(counts.sum()) - starts.repeat(counts)
    digests[..., has_rows] = np.add.reduceat(terms(bits, places), starts[has_rows], axis=-1)
    return digests


def _salts(places: NDArray[np.int64]) -> Hashes:
    return places.astype(np.uint64) * _GOLDEN


def _mix(bits: Hashes) -> Hashes:
    """In place."""
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= _GOLDEN
    return bits
