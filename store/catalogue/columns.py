"""The catalogue's columns in memory. One thread can read a column while another writes to it."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nextwatch.store.features.columns import DType, texts_from_arrow
from nextwatch.store.features.vocabulary import ABSENT, Vocabulary, with_room

Rows = NDArray[np.int32]
Mask = NDArray[np.bool_]

# The most rows that one `put` is given.
BATCH_ROWS = 20_000
_MOST_PIECES = 128


class Values:
    """A column with one value a row: a float, with times in microseconds, or the code of a text."""

    def __init__(self, dtype: DType) -> None:
        self.texts = Vocabulary() if dtype == "text" else None
        self._missing = np.nan if self.texts is None else ABSENT
        self.array: NDArray[Any] = np.full(1, self._missing, float if self.texts is None else np.int32)

    def grow(self, size: int) -> None:
        self.array = with_room(self.array, size, self._missing)

    def put(self, rows: Rows, values: pa.Array) -> None:
        if self.texts is None:
            self.array[rows] = values.to_numpy()
        else:
            self.array[rows] = texts_from_arrow(values, self.texts).codes

    def among(self, wanted: Sequence[Any], size: int) -> Mask:
        if self.texts is None:
            return np.isin(self.array[:size], wanted)
        return _flags(self.texts, wanted).take(self.array[:size])


class Lists:
    """A column of lists of texts, as the row and the code of each item, in pieces."""

    def __init__(self) -> None:
        self.texts = Vocabulary()
        self._pieces: list[tuple[Rows, NDArray[np.int32]]] = []
        # Which piece has each row's list. What other pieces have for it is out of date.
        self._piece = np.zeros(1, np.int16)
        self._lock = threading.Lock()

    def grow(self, size: int) -> None:
        with self._lock:
            self._piece = with_room(self._piece, size, 0)

    def put(self, rows: Rows, values: pa.Array) -> None:
        codes = texts_from_arrow(values.flatten(), self.texts).codes
        with self._lock:
            if len(self._pieces) == _MOST_PIECES:
                current = np.concatenate([self._piece[own] == n for n, (own, _) in enumerate(self._pieces)])
                owners, items = (np.concatenate(side)[current] for side in zip(*self._pieces, strict=True))
                self._pieces, self._piece[:] = [(owners, items)], 0
            self._piece[rows] = len(self._pieces)
            self._pieces.append((rows[pc.list_parent_indices(values).to_numpy()], codes))

    def among(self, wanted: Sequence[Any], size: int) -> Mask:
        with self._lock:
            flags, found = _flags(self.texts, wanted), np.zeros(len(self._piece), bool)
            for number, (rows, codes) in enumerate(self._pieces):
                own = rows[flags.take(codes)]
                found[own[self._piece[own] == number]] = True
        return found[:size]


def empty(dtype: DType) -> Values | Lists:
    return Lists() if dtype == "text[]" else Values(dtype)


def _flags(vocabulary: Vocabulary, wanted: Sequence[str]) -> Mask:
    """By code, with room for ABSENT and for terms that are being added."""
    codes = vocabulary.encode(wanted)
    flags = np.zeros(len(vocabulary) + BATCH_ROWS + 1, bool)
    flags[codes[codes >= 0]] = True
    return flags
