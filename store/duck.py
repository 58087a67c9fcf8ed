"""DuckDB connections, and quoting that keeps users' text out of the SQL."""

import glob
import os
import tempfile
import warnings
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

if TYPE_CHECKING:
    import pyarrow as pa

warnings.filterwarnings("ignore", "Arrow output on a DB-API result", module=__name__)

Connection = duckdb.DuckDBPyConnection


@cache
def _database(pid: int, one_thread: bool) -> Connection:
    """One in-memory database a process: opening one costs far more than a cursor on it."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(Path(tempfile.gettempdir(), f"nextwatch-spill-{pid}" + "-1" * one_thread)),
        }
    )
    if one_thread:
        database.execute("SET GLOBAL threads = 1")
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    return database


def connect(*, one_thread: bool = False) -> Connection:
    """A connection in UTC that never downloads anything. Its TEMP tables are its own.

    one_thread: Run its queries on the caller's thread alone, and leave the other cores to a server's requests.
    """
    connection = _database(os.getpid(), one_thread).cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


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
