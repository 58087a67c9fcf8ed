"""Regrouping rows on disk. A writer leaves a piece with a batch for each shard, and a shard is its batches."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

# A task is one core's work, and a batch is too small to be worth sharing out.
_WRITING = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)


class Piece(NamedTuple):
    path: Path
    schema: pa.Schema
    # How many rows it has of each shard.
    counts: NDArray[np.intp]


@dataclass(frozen=True)
class Batch:
    path: Path
    number: int

    def read(self) -> pa.RecordBatch:
        with pa.OSFile(str(self.path)) as file:
            return pa.ipc.open_file(file, options=_READING).get_batch(self.number)


@dataclass(frozen=True)
class Shard:
    schema: pa.Schema
    places: list[Batch]
    rows: int

    def batches(self) -> Iterator[pa.RecordBatch]:
        """In the order of the pieces, and within one in the order that its rows came."""
        return (place.read() for place in self.places)

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)

    def tables(self, rows: int) -> Iterator[pa.Table]:
        """In parts that end with the first batch to bring them to so many rows."""
        part, count = [], 0
        for batch in self.batches():
            part.append(batch)
            if (count := count + len(batch)) >= rows:
                yield pa.Table.from_batches(part)
                part, count = [], 0
        if part:
            yield pa.Table.from_batches(part)


def write(folder: Path, rows: pa.RecordBatch, shard: NDArray[np.integer[Any]], shards: int) -> Piece:
    """Under a new name, so that nothing reads what a task that died has left."""
    piece = Piece(folder / uuid.uuid4().hex, rows.schema, np.bincount(shard, minlength=shards))
    order = shard.astype(np.min_scalar_type(shards)).argsort(kind="stable")
    with pa.ipc.new_file(str(piece.path), rows.schema, options=_WRITING) as writer:
        for own in np.split(order, piece.counts.cumsum()[:-1]):
            if len(own):
                writer.write_batch(rows.take(own))
    return piece


def shards_of(pieces: Sequence[Piece]) -> list[Shard]:
    """There must be a piece, if only an empty one."""
    counts = np.array([piece.counts for piece in pieces])
    numbers = (counts > 0).cumsum(axis=1) - 1
    return [
        Shard(
            pieces[0].schema,
            [Batch(pieces[n].path, int(number[n])) for n in np.flatnonzero(count).tolist()],
            int(count.sum()),
        )
        for count, number in zip(counts.T, numbers.T, strict=True)
    ]
