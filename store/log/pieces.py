"""Where the log's rows are: in Parquet segments, or still in the inbox."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from nextwatch.store import duck
from nextwatch.store.metadata import inbox, segments
from nextwatch.store.tables import BOOKKEEPING, COLUMNS, Table

_TABLE, _AFTER, _UPTO = (sa.bindparam(name) for name in ("table", "after", "upto"))  # type: ignore[var-annotated]
# One statement, so that a compaction in between cannot hide a commit or show it twice.
_LOCATE = sa.union_all(
    sa.select(segments.c.first_position, segments.c.file).where(
        segments.c.table_name == _TABLE,
        segments.c.last_position > _AFTER,
        segments.c.first_position <= _UPTO,
        sa.or_(segments.c.undone_at.is_(None), segments.c.undone_at > _UPTO),
    ),
    sa.select(inbox.c.position, sa.null()).where(
        inbox.c.table_name == _TABLE, inbox.c.position > _AFTER, inbox.c.position <= _UPTO
    ),
)
_BATCHES_KEPT = 256


class Pieces(NamedTuple):
    files: list[Path]
    # The inbox's rows, by position.
    batches: dict[int, pa.Table]

    def select(self, db: duck.Connection, table: Table) -> str:
        """A query of all their rows."""
        kinds = COLUMNS[table] | BOOKKEEPING[table]
        queries = []
        if self.files:
            queries.append(f"FROM {read_segments(*self.files)}")
        if self.batches:
            name = f"inbox_{hashlib.sha256(repr(list(self.batches)).encode()).hexdigest()[:16]}"
            # Arrow carries a UUID as text.
            uuids = ", ".join(f"{column}::UUID AS {column}" for column, kind in kinds.items() if kind == "UUID")
            db.register("batches", pa.concat_tables(self.batches.values(), promote_options="default"))
            db.execute(
                f"CREATE TEMP TABLE IF NOT EXISTS {name} AS SELECT * {uuids and f'REPLACE ({uuids})'} FROM batches"
            )
            queries.append(f"FROM {name}")
        nulls = ", ".join(f"NULL::{kind} AS {duck.name(column)}" for column, kind in kinds.items())
        return " UNION ALL BY NAME ".join(queries) or f"SELECT {nulls} WHERE false"


class Locator:
    """Finds pieces, and keeps the inbox's batches, which never change, from being read twice."""

    def __init__(self, folder: Path, database: sa.Engine) -> None:
        self._folder = folder
        self._database = database
        self._batches: dict[int, pa.Table] = {}

    def find(self, table: Table, upto: int, after: int = 0) -> Pieces:
        """The pieces that hold the commits after `after`, up to `upto`. They may hold others too."""
        while True:
            with self._database.connect() as connection:
                found = sorted(connection.execute(_LOCATE, {"table": table, "after": after, "upto": upto}))
                batches = {position: self._batches.get(position) for position, file in found if file is None}
                if unread := [position for position, batch in batches.items() if batch is None]:
                    wanted = sa.select(inbox.c.position, inbox.c.rows).where(inbox.c.position.in_(unread))
                    for position, content in connection.execute(wanted):
                        batches[position] = self.remember(position, pa.ipc.open_stream(content).read_all())
            # A batch is lacking only if it was compacted just now.
            if all(batch is not None for batch in batches.values()):
                return Pieces([self._folder / file for _, file in found if file], batches)

    def remember(self, position: int, batch: pa.Table) -> pa.Table:
        recent = {known: rows for known, rows in self._batches.items() if known > position - _BATCHES_KEPT}
        self._batches = recent | {position: batch}
        return batch


def serialised(batch: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(batch)
    return sink.getvalue().to_pybytes()


def read_segments(*paths: Path) -> str:
    """What a query selects from. A column that only some of the files have is NULL in the others."""
    return f"read_parquet([{', '.join(map(duck.path, paths))}], union_by_name = true, hive_partitioning = false)"


def write_segment(db: duck.Connection, rows: str, path: Path) -> None:
    db.execute(f"COPY ({rows}) TO {duck.text(path)} (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1)")
