"""The point-in-time join a shard of keys at a time, for a log or a result that does not fit in memory."""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store import scratch
from nextwatch.store.features import columns, offline, stretches
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import StoredView
from nextwatch.store.features.folds import Ints
from nextwatch.store.features.history import History
from nextwatch.store.features.layout import Layout
from nextwatch.store.features.narrowing import Narrowing
from nextwatch.store.features.offline import Folded, OfflineReader
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import ABSENT, Texts, Vocabulary
from nextwatch.store.shards import Sharding, shuffle
from nextwatch.store.shards.sharding import TOO_LARGE, bytes_of
from nextwatch.store.shards.shuffle import Piece, Shard

logger = logging.getLogger(__name__)

_MOST_BLOCK_ROWS = 1_000_000
_ROW = "_row"

# Which of the rows, and their features.
Block = tuple[slice, Columns]


class ShardedReader:
    """For one `plan.gather`. It shards a view only if its history calls for that. Results are in memory."""

    def __init__(self, history: History, sharding: Sharding, plan: Plan) -> None:
        self._narrowing = Narrowing(history, [Layout(*step) for step in plan.stored])
        self._sharding = sharding

    def read(self, view: StoredView, features: Sequence[str], keys: Sequence[Texts], at: Ints) -> Columns:
        layout, rows = Layout(view, features), _length(keys, at)
        history = self._narrowing.history(view, keys[0], at)
        if not (rows and self._sharding.is_needed(bytes_of(layout, history.size(view.table)))):
            return OfflineReader(history).read(view, features, keys, at)
        with self._sharding.folder() as folder:
            block_rows = _block_rows(self._sharding, [layout])
            return _Joined(history, self._sharding, folder, layout, keys, at, block_rows).whole(features)


def gather_blocks(history: History, sharding: Sharding, plan: Plan, rows: Columns) -> Iterator[Block]:
    """What `plan.gather` gives, a block of rows at a time. If they do not all fit in memory, they wait on disk."""
    (count,) = np.broadcast_shapes(*((len(column),) for column in rows.values()))
    layouts = [Layout(*step) for step in plan.stored]
    block_rows = _block_rows(sharding, layouts)
    with sharding.folder() as folder:
        reader = _Spilling(history, sharding, folder, block_rows, plan)
        spills = count > 1 and sharding.is_needed(sum(bytes_of(layout, 0, count) for layout in layouts))
        values = plan.gather(rows, reader if spills else ShardedReader(history, sharding, plan))
        for number, start in enumerate(range(0, count, block_rows)):
            spilled = {name: column for joined in reader.joined for name, column in joined.block(number).items()}
            place = slice(start, min(start + block_rows, count))
            yield place, columns.take(values, place) | spilled


class _Spilling:
    """A reader that returns only the features that the plan needs as keys, and keeps all of them in `joined`."""

    def __init__(self, history: History, sharding: Sharding, folder: Path, block_rows: int, plan: Plan) -> None:
        self._plain = ShardedReader(history, sharding, plan)
        self._join = partial(_Joined, history, sharding, folder, block_rows=block_rows)
        self._wanted = plan.looked_up
        self.joined: list[_Joined] = []

    def read(self, view: StoredView, features: Sequence[str], keys: Sequence[Texts], at: Ints) -> Columns:
        if _length(keys, at) == 1:
            return self._plain.read(view, features, keys, at)
        self.joined.append(self._join(Layout(view, features), keys, at))
        return self.joined[-1].whole([name for name in features if name in self._wanted])


class _Result(NamedTuple):
    """What a shard's task leaves: pieces whose shards are blocks of rows, and how to read their bytes."""

    pieces: list[Piece]
    terms: pa.Array
    # An empty column of each feature.
    kinds: dict[str, NDArray[Any]]


class _Joined:
    """Some features of a view, in files in `folder`."""

    def __init__(
        self,
        history: History,
        sharding: Sharding,
        folder: Path,
        layout: Layout,
        keys: Sequence[Texts],
        at: Ints,
        block_rows: int,
    ) -> None:
        self._layout, self._rows, self._block_rows = layout, _length(keys, at), block_rows
        self._vocabulary = Vocabulary()
        # For each file, what its codes are in that vocabulary.
        self._codes: dict[Path, NDArray[np.int32]] = {}
        view, sizes = layout.view, [len(texts.vocabulary) for texts in keys]
        count = sharding.count(bytes_of(layout, history.size(view.table), self._rows))
        logger.log(
            logging.INFO if count > sharding.engine.width else logging.DEBUG,
            "Joining %s in %s shards",
            view.name,
            count,
        )
        pieces = []
        with sharding.folder() as inputs:
            select, tables = offline.selecting(layout, history, at), offline.key_tables(keys)
            events = sharding.split(inputs, history, view, select, count, by="code0", tables=tables)
            requests = _split_requests(inputs, keys, at, block_rows, count)
            job = _Job(layout, sizes, block_rows, math.ceil(self._rows / block_rows), sharding.shard_bytes, folder)
            tasks = (partial(job.join, own, asked) for own, asked in zip(events, requests, strict=True) if asked.rows)
            for result in sharding.engine.run(tasks):
                codes = np.append(columns.texts_from_arrow(result.terms, self._vocabulary).codes, np.int32(ABSENT))
                self._codes |= {piece.path: codes for piece in result.pieces}
                self._kinds = result.kinds
                pieces += result.pieces
        self._blocks = shuffle.shards_of(pieces)

    def block(self, number: int) -> Columns:
        start = number * self._block_rows
        return self._read(self._kinds, self._blocks[number : number + 1], start)

    def whole(self, features: Collection[str]) -> Columns:
        return self._read(features, self._blocks, 0) if features else {}

    def _read(self, features: Collection[str], blocks: Sequence[Shard], start: int) -> Columns:
        count = sum(block.rows for block in blocks)
        results = {
            name: np.empty_like(self._kinds[name], shape=(count, *self._kinds[name].shape[1:])) for name in features
        }
        for place in (place for block in blocks for place in block.places):
            batch = place.read()
            rows = batch[_ROW].to_numpy() - start
            for name, result in results.items():
                values = _from_bytes(batch[name], result)
                result[rows] = self._codes[place.path].take(values) if self._layout.is_text(name) else values
        return offline.with_texts(self._layout, results, self._vocabulary)


@dataclass(frozen=True)
class _Job:
    """What the tasks of one join have in common."""

    layout: Layout
    sizes: list[int]
    block_rows: int
    blocks: int
    shard_bytes: float
    folder: Path

    def join(self, events: Shard, requests: Shard) -> _Result:
        vocabulary = Vocabulary()
        shares = bytes_of(self.layout, events.rows, requests.rows) / self.shard_bytes
        if shares < TOO_LARGE:
            results = [self._fold(events, requests, vocabulary, offline.fold)]
        else:
            with scratch.folder(self.folder) as folder:
                fold, own = stretches.Carry().fold, stretches.split(folder, events, requests, math.ceil(shares))
                results = [self._fold(*stretch, vocabulary, fold) for stretch in own]
        return _Result([piece for piece, _ in results], vocabulary.to_arrow(), results[0][1])

    def _fold(
        self, events: Shard, requests: Shard, vocabulary: Vocabulary, fold: Callable[..., Folded]
    ) -> tuple[Piece, dict[str, NDArray[Any]]]:
        asked, known = requests.table(), events.table()
        codes = [asked[f"code{number}"].to_numpy() for number in range(len(self.sizes))]
        order, points = offline.sort_requests(codes, self.sizes, asked["at"].to_numpy())
        if self.layout.keeps_events:
            known = known.take(offline.in_time(known, with_ties=True))
        folded = dict(fold(self.layout, offline.sort_events(known, self.sizes), points, vocabulary))
        rows = asked[_ROW].to_numpy()[order]
        batch = pa.record_batch({_ROW: rows} | {name: _to_bytes(values) for name, values in folded.items()})
        piece = shuffle.write(self.folder, batch, rows // self.block_rows, self.blocks)
        return piece, {name: values[:0].copy() for name, values in folded.items()}


def _split_requests(folder: Path, keys: Sequence[Texts], at: Ints, block_rows: int, shards: int) -> list[Shard]:
    *codes, at = np.broadcast_arrays(*(texts.codes for texts in keys), at)
    given, pieces = {"at": at} | {f"code{number}": code for number, code in enumerate(codes)}, []
    for start in range(0, len(at), block_rows):
        block = {name: np.ascontiguousarray(column[start : start + block_rows]) for name, column in given.items()}
        rows = pa.record_batch(block | {_ROW: np.arange(start, start + len(block["at"]))})
        pieces.append(shuffle.write(folder, rows, block["code0"] % shards, shards))
    return shuffle.shards_of(pieces)


def _length(keys: Sequence[Texts], at: Ints) -> int:
    return np.broadcast_shapes(at.shape, *(texts.shape for texts in keys))[0]


def _block_rows(sharding: Sharding, layouts: Sequence[Layout]) -> int:
    row_bytes = max(sum(bytes_of(layout, 0, 1) for layout in layouts), 1)
    return min(math.ceil(sharding.shard_bytes / row_bytes), _MOST_BLOCK_ROWS)


def _to_bytes(values: NDArray[Any]) -> pa.Array:
    """Each row as it lies in memory, so that Arrow has no say in what a NaN or a NaT is."""
    width = values.itemsize * math.prod(values.shape[1:])
    content = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    return pa.Array.from_buffers(pa.binary(width), len(values), [None, pa.py_buffer(content)])


def _from_bytes(rows: pa.Array, like: NDArray[Any]) -> NDArray[Any]:
    shape = (len(rows), *like.shape[1:])
    return np.frombuffer(rows.buffers()[1], like.dtype, math.prod(shape)).reshape(shape)
