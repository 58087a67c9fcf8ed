"""File locks, which the system frees if their holder dies."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from nextwatch.store.errors import Unavailable

Lock = BaseFileLock

_BUSY = "The workspace is busy with an import, a rebuild or other long work. Try again."


def reentrant(path: Path) -> Lock:
    """It excludes other threads and processes, and its holder can take it again."""
    return FileLock(path, is_singleton=True, poll_interval=0.002)


@contextmanager
def held(lock: Lock, seconds: float | None, busy: Unavailable | None = None) -> Iterator[None]:
    """Wait for the lock that long at most, or with None for as long as it takes. `busy` is raised if that fails."""
    try:
        lock.acquire(seconds)
    except Timeout as error:
        raise busy or Unavailable(_BUSY) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def plain(path: Path, *, shared: bool = False) -> Iterator[None]:
    """Any number can hold it `shared`, or else one alone. It is not re-entrant."""
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
