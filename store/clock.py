"""The one clock. Times are integer microseconds since the epoch, in UTC."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# Before and after every real time, yet exact as floats and far from overflow when a window is added.
BEGINNING = -(2**53)
NEVER = 2**53

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_sources: list[Callable[[], int]] = [lambda: time.time_ns() // 1000]


def now() -> int:
    return _sources[-1]()


@contextmanager
def replaced(source: Callable[[], int]) -> Iterator[None]:
    """Make `source` the clock of the whole process for the length of the block."""
    _sources.append(source)
    try:
        yield
    finally:
        _sources.pop()


def to_micros(moment: datetime) -> int:
    """A moment without a zone is UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def to_iso(micros: int) -> str:
    return to_datetime(micros).isoformat().replace("+00:00", "Z")


def to_iso_seconds(micros: int) -> str:
    return to_iso(micros // SECOND * SECOND)
