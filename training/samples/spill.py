"""Columns that are made a piece at a time, and kept on disk if there is more than one piece.

The files have no names, so the system frees them with their last array, even when the process is killed.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.errors import needing_space
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Column
from nextwatch.store.features.vocabulary import ABSENT, Texts, Vocabulary

Kind = TypeVar("Kind", bound=Column)


def pieces(rows: int, most: int) -> list[slice]:
    """Even slices of at most `most` rows. There is always one."""
    count = max(-(-rows // most), 1)
    return [slice(rows * number // count, rows * (number + 1) // count) for number in range(count)]


def joined(parts: Iterable[Mapping[str, Kind]], rows: int, folder: Path) -> dict[str, Kind]:
    """The parts end to end, which have `rows` rows in all. Memory holds one of them at a time."""
    with needing_space(), ExitStack() as opened:
        files: dict[str, _ColumnFile] = defaultdict(
            lambda: _ColumnFile(lambda: opened.enter_context(tempfile.TemporaryFile(dir=folder)))
        )
        for part in parts:
            size = max(map(len, part.values()))
            if size == rows:
                return dict(part)
            for name in part:
                files[name].append(columns.broadcast(part[name], size))
            del part
        return {name: cast(Kind, file.mapped()) for name, file in files.items()}


class _ColumnFile:
    """Written and not mapped until it is whole: a full disk is then an error, where a mapping would crash."""

    def __init__(self, new_file: Callable[[], IO[bytes]]) -> None:
        self._new_file, self._file = new_file, new_file()
        self._shapes: list[tuple[int, ...]] = []
        self._vocabulary: Vocabulary | None = None

    def append(self, column: Column) -> None:
        if isinstance(column, Texts):
            self._vocabulary = Vocabulary() if self._vocabulary is None else self._vocabulary
            used = np.flatnonzero(np.bincount(column.codes.ravel() + 1)[1:])
            self._vocabulary.add(column.vocabulary.decode(used).tolist())
            column = column.codes_in(self._vocabulary)
        self._dtype = column.dtype
        self._shapes.append(column.shape)
        self._file.write(np.ascontiguousarray(column).reshape(-1).view(np.uint8).data)

    def mapped(self) -> Column:
        widest = max(shape[1:] for shape in self._shapes)
        if any(shape[1:] != widest for shape in self._shapes):
            self._pad(*widest)
        self._file.flush()
        shape = (sum(shape[0] for shape in self._shapes), *widest)
        # Writable only because torch warns of any other array. An empty file cannot be mapped.
        values = np.memmap(self._file, self._dtype, "r+", shape=shape) if all(shape) else np.empty(shape, self._dtype)
        return np.asarray(values) if self._vocabulary is None else Texts(np.asarray(values), self._vocabulary)

    def _pad(self, width: int) -> None:
        """A piece's lists are only as wide as its longest."""
        narrow, self._file = self._file, self._new_file()
        narrow.seek(0)
        missing: Any = np.nan if self._vocabulary is None else ABSENT
        for rows, items in self._shapes:
            piece: NDArray[Any] = np.frombuffer(narrow.read(rows * items * self._dtype.itemsize), self._dtype)
            padded = np.pad(piece.reshape(rows, items), [(0, 0), (width - items, 0)], constant_values=missing)
            self._file.write(padded.data)
        narrow.close()
