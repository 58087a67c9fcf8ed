"""The log: every event, video and user row ever accepted, in numbered commits."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from nextwatch.store import clock, duck, files
from nextwatch.store.metadata import commits, segments
from nextwatch.store.tables import BOOKKEEPING, COLUMNS, Table


@dataclass(frozen=True)
class Commit:
    """The position and the time of a write. Both rise from one commit to the next."""

    position: int
    stamp: int


class Log:
    def __init__(self, folder: Path, database: sa.Engine, lock: AbstractContextManager[Any]) -> None:
        self._folder = folder
        self.database = database
        self.lock = lock

    def head(self) -> int:
        """The position of the last commit; 0 if there is none."""
        with self.database.connect() as connection:
            return connection.scalar(sa.select(sa.func.max(commits.c.position))) or 0

    def commits(self, after: int = 0) -> list[sa.Row[Any]]:
        query = commits.select().where(commits.c.position > after).order_by(commits.c.position)
        with self.database.connect() as connection:
            return list(connection.execute(query))

    def scan(self, db: duck.Connection, table: Table, upto: int, after: int = 0) -> str:
        """A subquery, for use on `db`, of the stored rows with `after` < position <= `upto`.

        It has every known and bookkeeping column, and the users' own columns that these rows have.
        """
        query = sa.select(segments.c.file).where(
            segments.c.table_name == table,
            segments.c.last_position > after,
            segments.c.first_position <= upto,
        )
        with self.database.connect() as connection:
            paths = [duck.path(self._folder / file) for file in connection.scalars(query)]
        if not paths:
            typed = COLUMNS[table] | BOOKKEEPING[table]
            nulls = ", ".join(f"NULL::{kind} AS {duck.name(column)}" for column, kind in typed.items())
            return f"(SELECT {nulls} WHERE false)"
        return (
            f"(FROM read_parquet([{', '.join(paths)}], union_by_name = true, hive_partitioning = false) "
            f"WHERE _position > {after} AND _position <= {upto})"
        )

    @contextmanager
    def writing(self) -> Iterator[Commit]:
        """Hold the write lock, and yield the commit that `append` may then make."""
        newest = commits.select().order_by(commits.c.position.desc()).limit(1)
        with self.lock:
            with self.database.connect() as connection:
                last = connection.execute(newest).first()
            if last is None:
                yield Commit(1, clock.now())
            else:
                yield Commit(last.position + 1, max(clock.now(), last.committed_at + 1))

    def append(self, db: duck.Connection, commit: Commit, table: Table, rows: str, origin: str) -> int:
        """Store the rows of a query, all or none, and return how many there were.

        They have every known and bookkeeping column but `_position`. A catalogue row whose
        `received_at` is NULL holds from the beginning.
        """
        file = f"{table}/{commit.position:012d}.parquet"
        # A catalogue row may be its id's earliest, and so hold from the beginning whatever it says.
        first, last = (
            ("received_at", "coalesce(_outcome_at, received_at)")
            if table == "events"
            else ("NULL::TIMESTAMP", "received_at")
        )
        with files.atomic(self._folder / file) as draft:
            db.execute(
                f"COPY (SELECT *, {commit.position}::BIGINT AS _position FROM ({rows})) "
                f"TO {duck.text(draft)} (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1)"
            )
            count, first_received, last_received = duck.row(
                db,
                f"""SELECT count(*),
                           min(coalesce(epoch_us({first}), {clock.BEGINNING})),
                           max(coalesce(epoch_us({last}), {clock.BEGINNING}))
                    FROM read_parquet({duck.path(draft)}, hive_partitioning = false)""",
            )
        if count == 0:
            (self._folder / file).unlink()
            return 0
        with self.database.begin() as connection:
            connection.execute(
                commits.insert().values(
                    position=commit.position,
                    table_name=table,
                    committed_at=commit.stamp,
                    first_received=first_received,
                    last_received=last_received,
                    rows=count,
                    origin=origin,
                )
            )
            connection.execute(
                segments.insert().values(
                    file=file, table_name=table, first_position=commit.position, last_position=commit.position
                )
            )
        return int(count)
