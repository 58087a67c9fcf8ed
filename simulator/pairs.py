"""A sparse map from pairs of row numbers to integers."""

import numpy as np

from nextwatch.simulator.arrays import Ints

_FREE = -1
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class PairMap:
    """A hash table with linear probing, read and written an array at a time.

    Memory follows the pairs that are set, where a users x videos matrix would not fit. Row numbers are in
    [0, 2**31), and the two arrays of a call have one dimension and one length.
    """

    def __init__(self, default: int) -> None:
        self._default = default
        self._allocate(bits=10)

    def get(self, left: Ints, right: Ints) -> Ints:
        return self._values[self._find(left << 32 | right)]

    def set(self, left: Ints, right: Ints, values: Ints) -> None:
        """A pair that is given twice keeps its last value."""
        needed = 2 * (self._used + len(left))
        if needed > len(self._keys):
            taken = self._keys != _FREE
            old = self._keys[taken], self._values[taken]
            self._allocate(bits=needed.bit_length())
            self._insert(*old)
        self._insert(left << 32 | right, values)

    def _allocate(self, bits: int) -> None:
        self._keys = np.full(1 << bits, _FREE, np.int64)
        self._values = np.full(1 << bits, self._default, np.int64)
        self._shift = np.uint64(64 - bits)
        self._used = 0

    def _find(self, keys: Ints) -> Ints:
        """The slot that holds each key, or else the free slot where it would go."""
        slots = (keys.view(np.uint64) * _GOLDEN_RATIO >> self._shift).astype(np.int64)
        probing = np.arange(len(keys))
        while len(probing):
            found = self._keys[slots[probing]]
            probing = probing[(found != keys[probing]) & (found != _FREE)]
            slots[probing] = (slots[probing] + 1) % len(self._keys)
        return slots

    def _insert(self, keys: Ints, values: Ints) -> None:
        while len(keys):
            slots = self._find(keys)
            # A pair given twice is counted twice, which only makes the table grow a little sooner.
            new = self._keys[slots] == _FREE
            self._keys[slots] = keys
            # Where several keys wanted one free slot, the losers go round again.
            won = self._keys[slots] == keys
            self._values[slots[won]] = values[won]
            self._used += int((new & won).sum())
            keys, values = keys[~won], values[~won]
