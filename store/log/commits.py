"""Reading the log at a position, and adding a commit to it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from nextwatch.store import clock, duck, files, locks
from nextwatch.store.errors import NextwatchError
from nextwatch.store.log.compaction import Compactor
from nextwatch.store.log.excerpts import Excerpts
from nextwatch.store.log.index import EventIndex, Indexed
from nextwatch.store.log.pieces import Locator, Pieces, read_segments, serialised, write_segment
from nextwatch.store.log.repeats import Repeats
from nextwatch.store.metadata import commits, inbox, segments
from nextwatch.store.tables import ID_COLUMN, Table

# The origin of a live commit. An import's is the names of its files, so it can be anything but empty.
LIVE = ""

_NEWEST = commits.select().order_by(commits.c.position.desc()).limit(1)
_AFTER = commits.select().where(commits.c.position > sa.bindparam("after")).order_by(commits.c.position)
_SIZE = sa.select(sa.func.sum(segments.c.rows)).where(
    segments.c.table_name == sa.bindparam("table"),
    segments.c.last_position > sa.bindparam("after"),
    segments.c.undone_at.is_(None),
)


@dataclass(frozen=True)
class Commit:
    """The position and the time of a write. Both rise from one commit to the next."""

    position: int
    stamp: int


class _Written(NamedTuple):
    """An import's file, which is there only if it has rows, and when the first and last of them were received."""

    file: str
    rows: int
    first: int | None
    last: int | None


class Log:
    def __init__(self, folder: Path, database: sa.Engine, lock: locks.Lock) -> None:
        self.database = database
        self.lock = lock
        self._folder = folder
        self._locator = Locator(folder, database)
        self._index, self._excerpts = EventIndex(), Excerpts()
        self._repeats = Repeats(folder.parent / "repeats")
        self.compactor = Compactor(folder, database, lock, self._locator)

    def newest(self) -> Commit:
        """Position 0 if there is none."""
        with self.database.connect() as connection:
            last = connection.execute(_NEWEST).first()
        return Commit(last.position, last.committed_at) if last else Commit(0, clock.BEGINNING)

    def head(self) -> int:
        return self.newest().position

    def commits(self, after: int = 0) -> list[sa.Row[Any]]:
        with self.database.connect() as connection:
            return list(connection.execute(_AFTER, {"after": after}))

    def size(self, table: Table, after: int = 0) -> int:
        """How many rows are in the files that have commits after `after`. The inbox has few more."""
        with self.database.connect() as connection:
            return int(connection.scalar(_SIZE, {"table": table, "after": after}) or 0)

    def imports(self) -> list[sa.Row[Any]]:
        """The commits that can be undone, with `undone_at`, the position of the commit that did so."""
        own_file = (segments.c.first_position == commits.c.position) & segments.c.is_import
        of_commit = commits.c["position", "table_name", "committed_at", "origin"]
        query = (
            sa.select(*of_commit, *segments.c["file", "rows", "undone_at"])
            .join_from(commits, segments, own_file)
            .order_by(commits.c.position)
        )
        with self.database.connect() as connection:
            return list(connection.execute(query))

    def scan(self, db: duck.Connection, table: Table, upto: int, after: int = 0) -> str:
        """A subquery, for use on `db` within the hour, of the stored rows with `after` < position <= `upto`.

        It has every known and bookkeeping column, and the users' own columns that these rows have.
        """
        return _between(db, self._locator.find(table, upto, after), table, upto, after)

    def scan_like(self, db: duck.Connection, upto: int, column: Indexed, rows: str) -> str | None:
        """As `scan`, of at least the events that share a value of the column with `rows`; None if none does.

        Callers hold the write lock.
        """
        pieces = self._index.narrow(db, self._locator.find("events", upto), column, rows)
        return _between(db, pieces, "events", upto, 0) if pieces.files or pieces.batches else None

    def scan_of(self, db: duck.Connection, table: Table, upto: int, column: str, rows: str) -> str:
        """As `scan`, of at least one column of the videos or users that `rows` name. Callers hold the write lock."""
        excerpt = self._excerpts.select(db, self._locator.find(table, upto), table, column, rows)
        return f"(FROM ({excerpt}) SEMI JOIN {rows} USING ({ID_COLUMN[table]}) WHERE _position <= {upto})"

    @contextmanager
    def writing(self, wait: float | None = None) -> Iterator[Commit]:
        """Hold the write lock, if it can be had within `wait` seconds, and yield the commit that may then be made."""
        with locks.held(self.lock, wait):
            last = self.newest()
            yield Commit(last.position + 1, max(clock.now(), last.stamp + 1))

    def append(self, db: duck.Connection, commit: Commit, table: Table, rows: str, origin: str) -> int:
        """Store the rows of a query as a file, all or none, and return how many there were.

        They have every known and bookkeeping column but `_position`. A catalogue row whose
        `received_at` is NULL holds from the beginning.
        """
        written = self._write(db, commit, table, rows)
        if written.rows:
            with self._recording(commit, table, written.rows, origin, written.first, written.last) as connection:
                connection.execute(_listing(commit, table, written))
        return written.rows

    def append_live(self, db: duck.Connection, commit: Commit, table: Table, rows: str) -> None:
        """As `append`, to the inbox, for rows that are received at the commit."""
        batch = duck.table(db, _positioned(rows, commit))
        with self._recording(commit, table, len(batch), LIVE, commit.stamp, commit.stamp) as connection:
            connection.execute(
                inbox.insert(), {"position": commit.position, "table_name": table, "rows": serialised(batch)}
            )
        self._locator.remember(commit.position, batch)

    def tidy(self) -> None:
        """Compact the inbox now, and drop the index of events, which is made again when it is needed."""
        with self.compactor.lock:
            self.compactor.run()
            self.clear_derived()

    def clear_derived(self) -> None:
        """Delete the index of events, and the drafts of writers that died."""
        with self.compactor.lock, self.lock:
            self._index.clear(self._folder)
            files.remove_drafts(self._folder)

    def listed(self, table: Table) -> list[Path]:
        """The files that count now."""
        return self._locator.find(table, self.head()).files

    def files(self, tables: Iterable[Table]) -> list[Path]:
        """Every file, also those of undone imports and those that compaction has replaced."""
        with self.lock:
            return [path for table in tables for path in sorted(self._folder.glob(f"{table}/*.parquet"))]

    def record_erasure(self, commit: Commit) -> None:
        """A commit of no rows, so that an online state from before it is known to be of no use."""
        with self._recording(commit, "users", 0, "erasure", None, None):
            pass

    def note_repeats(self, db: duck.Connection, table: Table, rows: str, stored: str, by: int, *, live: bool) -> None:
        """Remember that a write has `rows` that are among the `stored` ones already. Callers hold the write lock.

        `by` is its commit if it is an import that makes one, else 0. An import that adds nothing to a whole earlier
        one is only that one given again.
        """
        key = ID_COLUMN.get(table, "_identity")
        holders = db.execute(f"SELECT DISTINCT _position FROM {stored} SEMI JOIN {rows} USING ({key})").fetchall()
        for held in self.imports():
            if (held.position,) in holders:
                self._repeats.note(db, table, self._folder / held.file, rows, by, None if live or by else held.rows)

    def undo(self, position: int) -> int:
        """Hide an import from every later position, and count the rows that go. Earlier requests can be recomputed.

        Rows that a later write has repeated stay, as an import that this commit makes.
        """
        with self.writing() as commit, duck.connect() as db:
            imports = self.imports()
            target = next((row for row in imports if row.position == position and not row.undone_at), None)
            if target is None:
                raise NextwatchError(f"There is no import {position} to undo. `nextwatch imports` lists them.")
            table, undone = target.table_name, {row.position for row in imports if row.undone_at}
            repeated = self._repeats.rows(db, table, self._folder / target.file, undone)
            kept = self._write(db, commit, table, repeated) if repeated else _Written("", 0, None, None)
            with self._recording(commit, table, 0, f"undo {position}", None, None) as connection:
                own_file = segments.c.file == target.file
                connection.execute(segments.update().where(own_file).values(undone_at=commit.position))
                if kept.rows:
                    connection.execute(_listing(commit, table, kept))
        return int(target.rows - kept.rows)

    def _write(self, db: duck.Connection, commit: Commit, table: Table, rows: str) -> _Written:
        file = f"{table}/{commit.position:012d}-{commit.stamp}.parquet"
        with files.atomic(self._folder / file) as draft:
            write_segment(db, _positioned(rows, commit), draft)
            last = "coalesce(_outcome_at, received_at)" if table == "events" else "received_at"
            count, *received = duck.row(
                db,
                f"SELECT count(*), epoch_us(min(received_at)), epoch_us(max({last})) FROM {read_segments(draft)}",
            )
        if not count:
            (self._folder / file).unlink()
        return _Written(file, count, *received)

    @contextmanager
    def _recording(
        self, commit: Commit, table: Table, rows: int, origin: str, first: int | None, last: int | None
    ) -> Iterator[sa.Connection]:
        # A catalogue row may be its id's earliest, and so hold from the beginning whatever it says.
        reaches_back = first is None or table in ID_COLUMN
        record = {
            "position": commit.position,
            "table_name": table,
            "committed_at": commit.stamp,
            "first_received": clock.BEGINNING if reaches_back else first,
            "last_received": clock.BEGINNING if last is None else last,
            "rows": rows,
            "origin": origin,
        }
        # The folder also tells a workspace with data from a new one.
        self._folder.mkdir(exist_ok=True)
        with self.database.begin() as connection:
            connection.execute(commits.insert(), record)
            yield connection


def _between(db: duck.Connection, pieces: Pieces, table: Table, upto: int, after: int) -> str:
    return f"(FROM ({pieces.select(db, table)}) WHERE _position > {after} AND _position <= {upto})"


def _positioned(rows: str, commit: Commit) -> str:
    return f"SELECT *, {commit.position}::BIGINT AS _position FROM ({rows})"


def _listing(commit: Commit, table: Table, written: _Written) -> sa.Insert:
    span = {"first_position": commit.position, "last_position": commit.position}
    return segments.insert().values(file=written.file, table_name=table, rows=written.rows, is_import=True, **span)
