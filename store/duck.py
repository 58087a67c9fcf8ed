"""DuckDB connections, and quoting that keeps users' text out of the SQL."""

import glob
import os
import tempfile
import uuid
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import duckdb

from nextwatch.store import scratch

if TYPE_CHECKING:
    import pyarrow as pa

warnings.filterwarnings("ignore", "Arrow output on a DB-API result", module=__name__)

Connection = duckdb.DuckDBPyConnection

# A query whose threads have less than this each can run out of memory, however much it spills.
_BYTES_A_THREAD = 2**27


class Limits(NamedTuple):
    """What does not fit in `memory` bytes is spilled to a folder in `parent`."""

    memory: int
    parent: Path
    threads: int | None = None


class _Database:
    """One in-memory database a process: opening one costs far more than a cursor on it."""

    limits: ClassVar[Limits | None] = None

    def __init__(self, one_thread: bool) -> None:
        self._root = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
        self._root.execute("SET GLOBAL TimeZone = 'UTC'")
        self._threads = 1 if one_thread else row(self._root, "SELECT current_setting('threads')")[0]
        self._root.execute(f"SET GLOBAL threads = {self._threads}")
        self._applied: Limits | None = None
        self._claim: scratch.Claim | None = None
        self._root.execute(f"SET GLOBAL temp_directory = {text(Path(tempfile.gettempdir(), uuid.uuid4().hex))}")

    def cursor(self) -> Connection:
        cursor = self._root.cursor()
        cursor.execute("SET enable_progress_bar = false")
        if (limits := self.limits) and limits is not self._applied:
            threads = min(limits.threads or self._threads, self._threads, max(limits.memory // _BYTES_A_THREAD, 1))
            cursor.execute(f"SET GLOBAL memory_limit = '{limits.memory}B'; SET GLOBAL threads = {threads}")
            self._spill_in(cursor, limits.parent)
            self._applied = limits
        return cursor

    def _spill_in(self, db: Connection, parent: Path) -> None:
        # DuckDB stays with a folder once it has used it. And a workspace that cannot be written to can be read.
        with suppress(duckdb.NotImplementedException, OSError):
            claim = scratch.claim(parent)
            db.execute(f"SET GLOBAL temp_directory = {text(claim.new_name())}")
            self._claim = claim


@cache
def _database(pid: int, one_thread: bool) -> _Database:
    return _Database(one_thread)


def keep_within(limits: Limits) -> None:
    """For the whole process, from the next `connect` on."""
    _Database.limits = limits


def connect(*, one_thread: bool = False) -> Connection:
    """A connection in UTC that never downloads anything. Its TEMP tables are its own.

    one_thread: Run its queries on the caller's thread alone, and leave the other cores to a server's requests.
    """
    return _database(os.getpid(), one_thread).cursor()


def memory() -> float:
    """The bytes that this process's queries may take between them."""
    return _Database.limits.memory if _Database.limits else float("inf")


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def path(file: Path) -> str:
    """A file to read. DuckDB would take `*`, `?` and `[` in its name for a pattern."""
    return text(glob.escape(str(file)))


def table(db: Connection, query: str) -> "pa.Table":
    """A small result. Unlike `db.sql`, this plans the query only once, at the price of a copy of the rows."""
    return db.execute(query).to_arrow_table()


def row(db: Connection, query: str) -> tuple[Any, ...]:
    """The only row of a query's result."""
    (only,) = db.execute(query).fetchall()
    return only
