"""When a view's work is sharded, into how many shards, and the pass over the log that makes them."""

import math
import uuid
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from nextwatch.store import duck, scratch
from nextwatch.store.clock import BEGINNING, NEVER
from nextwatch.store.features.definitions import StoredView
from nextwatch.store.features.history import History
from nextwatch.store.features.layout import Layout
from nextwatch.store.shards import shuffle
from nextwatch.store.shards.engines import Engine
from nextwatch.store.shards.shuffle import Piece, Shard

# The parts of the memory that work may take if it is done whole, and that a shard is planned to.
_WHOLE, _SHARD = 1 / 2, 1 / 8
# A shard that has this many times its share is taken in parts.
TOO_LARGE = 2
# What folding takes for a row, and more for each of its integers, copies included.
_ROW_BYTES, _INTEGER_BYTES = 200, 16
# An idle core is not given a shard with less than this.
_LEAST_BYTES = 2**20
_PIECE_ROWS = 1_000_000


@dataclass(frozen=True)
class Sharding:
    """`memory` is in bytes, and `parent` is a folder that the engine's every machine has under that name."""

    engine: Engine
    memory: int
    parent: Path

    @property
    def shard_bytes(self) -> float:
        return self.memory * _SHARD

    def is_needed(self, size: float) -> bool:
        """For work that `bytes_of` says takes so much. A cluster gets all work, since it was asked for."""
        return self.engine.is_remote or size > self.memory * _WHOLE

    def count(self, size: float) -> int:
        return max(math.ceil(size / self.shard_bytes), min(self.engine.width, int(size // _LEAST_BYTES)), 1)

    def folder(self) -> AbstractContextManager[Path]:
        return scratch.folder(self.parent)

    def split(
        self,
        folder: Path,
        history: History,
        view: StoredView,
        select: Callable[[str], str],
        shards: int,
        *,
        by: str,
        after: int = 0,
        tables: Mapping[str, pa.Table] = {},
    ) -> list[Shard]:
        """Shard what `select` makes of `history.rows(view, after)`, and of the `tables`, `by` a whole number.

        The tasks get SQL and files. Only this process reads the metadata database, and the inbox in it.
        """
        slices = _slices(history, view, after, min(self.engine.width, shards))
        queries = [f"SELECT *, ({by} % {shards})::INT AS _shard FROM ({select(rows)})" for rows in slices]
        files = _export(history.db, folder, tables)
        tasks = (partial(_split, folder, query, files, shards) for query in queries)
        return shuffle.shards_of([piece for pieces in self.engine.run(tasks) for piece in pieces])


def bytes_of(layout: Layout, events: int, requests: int = 0) -> int:
    """Roughly what it takes to fold so many stored rows, for so many requests."""
    width = sum(slot.fold.width for slot in layout.slots)
    return (events + requests) * _ROW_BYTES + (events * len(layout.slots) + requests * width) * _INTEGER_BYTES


def _slices(history: History, view: StoredView, after: int, count: int) -> list[str]:
    """The view's history in parts. Files are in time order, so a span of time is read without the rest."""
    if view.table != "events" or count == 1:
        return [history.rows(view, after)]
    stored = history.scan("events", view.columns, after)
    sample = f"SELECT epoch_us(timestamp) AS time FROM {stored} USING SAMPLE {100 * count} ROWS"
    times = np.sort(history.db.execute(sample).fetchnumpy()["time"])
    edges = [BEGINNING, *np.unique(times[:: len(times) // count + 1])[1:].tolist(), NEVER]
    parts = [f"timestamp >= make_timestamp({a}) AND timestamp < make_timestamp({b})" for a, b in pairwise(edges)]
    if history.has_playbacks(stored):
        # The reports of a playback must stay together.
        parts = [f"{part} AND playback_id IS NULL" for part in parts]
        parts += [f"playback_id IS NOT NULL AND hash(playback_id) % {count} = {number}" for number in range(count)]
    return [history.events(f"(FROM {stored} WHERE {part})", view.keys) for part in parts]


def _export(db: duck.Connection, folder: Path, tables: Mapping[str, pa.Table]) -> dict[str, Path]:
    """The `tables`, and those of the connection, as files."""
    for name, table in tables.items():
        db.register(name, table)
    own = [name for (name,) in db.execute("SELECT table_name FROM duckdb_tables() WHERE temporary").fetchall()]
    files = {name: folder / f"{uuid.uuid4().hex}.parquet" for name in [*tables, *own]}
    for name, path in files.items():
        db.execute(f"COPY {name} TO {duck.text(path)}")
    return files


def _split(folder: Path, query: str, files: Mapping[str, Path], shards: int) -> list[Piece]:
    with duck.connect() as db:
        for name, path in files.items():
            db.execute(f"CREATE TEMP VIEW {name} AS FROM read_parquet({duck.path(path)}, hive_partitioning = false)")
        reader = db.sql(query).to_arrow_reader(_PIECE_ROWS)

        def write(rows: pa.RecordBatch) -> Piece:
            return shuffle.write(folder, rows.drop_columns("_shard"), rows["_shard"].to_numpy(), shards)

        return list(map(write, reader)) or [write(pa.RecordBatch.from_pylist([], reader.schema))]
