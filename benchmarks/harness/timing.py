"""How either side is timed, and its memory read."""

import gc
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Figures = dict[str, float]

FIRST_CALLS = 20
WARM_UP_CALLS, WARM_UP_SECONDS, TIMED_SECONDS = 500, 2, 20


def settle() -> None:
    """Keep the collector from walking everything that was imported and loaded so far."""
    gc.collect()
    gc.freeze()


def once(work: Callable[[], Any]) -> tuple[Any, Figures]:
    settle()
    start = time.perf_counter()
    result = work()
    return result, {"seconds": time.perf_counter() - start, "peak": peak_bytes()}


def cpu_seconds(work: Callable[..., Any], *arguments: Any, clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    work(*arguments)
    return clock() - start


def each(call: Callable[[Any], Any], arguments: Iterable[Any], limit: float = np.inf) -> list[float]:
    """The seconds that each call takes, until the arguments or `limit` seconds run out."""
    seconds, deadline = [], time.perf_counter() + limit
    for argument in arguments:
        start = time.perf_counter()
        if start > deadline:
            break
        call(argument)
        seconds.append(time.perf_counter() - start)
    return seconds


def latencies(call: Callable[[Any], Any], requests: Sequence[Any]) -> Figures:
    """No request is made twice. The timed ones come in one order, and a slower side gets through fewer."""
    settle()
    first = each(call, requests[:FIRST_CALLS])
    each(call, requests[FIRST_CALLS:WARM_UP_CALLS], WARM_UP_SECONDS)
    settle()
    timed = each(call, requests[WARM_UP_CALLS:], TIMED_SECONDS)
    return summary(timed) | {"first_p50": np.median(first), "first_max": max(first)}


def paced(items: Iterable[Any], a_second: float, seconds: float) -> Iterator[Any]:
    """Each item when it is due, for this long. A taker that falls behind gets no pause."""
    start = time.monotonic()
    for number, item in enumerate(items):
        time.sleep(max(0, start + number / a_second - time.monotonic()))
        if time.monotonic() > start + seconds:
            break
        yield item


def summary(seconds: Sequence[float]) -> Figures:
    p50, p99 = np.percentile(seconds, [50, 99])
    return {"p50": p50, "p99": p99, "mean": np.mean(seconds), "calls": len(seconds), "peak": peak_bytes()}


def peak_bytes(pid: int | str = "self") -> int:
    """The most that a process has had resident; 0 once it has ended. `getrusage` would count its parent's."""
    found = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0
