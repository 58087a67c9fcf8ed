"""What both sides are asked. Each works in a folder beside the workload's data/."""

import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.harness import timing
from benchmarks.harness.timing import WARM_UP_CALLS

K, CANDIDATES = 10, 500
EVENTS_A_SECOND, WRITES_A_SECOND = 2_000, 10
DATA = Path("..") / "data"


def requests(data: Path = DATA) -> list[str]:
    """Distinct users. The more active ones tend to come sooner."""
    return pd.read_parquet(data / "live.parquet", columns=["user_id"]).user_id.unique().tolist()


def peer_requests(data: Path = DATA) -> list[str]:
    """The peer gets through few, and warms up on the users that it is timed on: the first of ours."""
    return requests(data)[WARM_UP_CALLS : 2 * WARM_UP_CALLS] * 2


def send_events(send: Callable[[list[dict]], int], rows: list[dict]) -> float:
    """A steady stream that outlasts a timing of latencies. Returns how many were accepted a second.

    A writer loads its parts on its first write, so give it one before.
    """
    size, seconds = EVENTS_A_SECOND // WRITES_A_SECOND, timing.WARM_UP_SECONDS + timing.TIMED_SECONDS + 3
    timing.settle()
    start, accepted = time.monotonic(), 0
    for first in timing.paced(range(0, len(rows), size), WRITES_A_SECOND, seconds):
        accepted += send(stamped(rows[first : first + size]))
    return accepted / (time.monotonic() - start)


def stamped(rows: list[dict]) -> list[dict]:
    return [row | {"timestamp": time.time()} for row in rows]


def live_events(data: Path = DATA) -> list[dict]:
    """Half a minute's worth, which lack their `timestamp`."""
    return pd.read_parquet(data / "live.parquet").tail(30 * EVENTS_A_SECOND).to_dict("records")
