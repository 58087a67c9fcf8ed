"""Answering in time, without the parts that fail or are slow."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from time import monotonic, perf_counter
from typing import Any, TypeVar

from nextwatch.store.errors import NextwatchError, Unavailable

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

ONLINE_STORE, EVENT_LOG, CATALOGUE, RANKER = "online_store", "event_log", "catalogue", "ranker"

# Without these, an answer needs only a few arrays that are in memory.
_ALL_THAT_CAN_STALL = frozenset({ONLINE_STORE, EVENT_LOG, CATALOGUE, RANKER, "model", "similar"})
_REST_SECONDS, _PAUSE_SECONDS = 1, 0.02
_THREADS = 64


class Attempt:
    """One try at an answer. It says which part it is in, so that another thread can tell what is holding it up."""

    def __init__(self, without: frozenset[str] = frozenset()) -> None:
        self.part: str | None = None
        self.degraded: list[str] = []
        self.seconds: dict[str, float] = {}
        self._without = without
        self._stage, self._since = "start", perf_counter()

    def begin(self, stage: str, part: str | None = None) -> bool:
        """End the stage before. False if this one has to do without its part."""
        now = perf_counter()
        self.seconds[self._stage] = self.seconds.get(self._stage, 0) + now - self._since
        self._stage, self._since, self.part = stage, now, None if part in self._without else part
        if part in self._without and part not in self.degraded:
            self.degraded.append(part)
        return part not in self._without


class Deadline:
    """Runs attempts in other threads. Each gets half of the time that is left before another starts beside it.

    A part that holds an attempt up is left out of every request until that attempt ends, and one that
    failed for a second more. So a stuck store costs the first few requests some waiting, and the rest none.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._threads = ThreadPoolExecutor(_THREADS, "attempt")
        self._stuck: dict[Future[Any], str] = {}
        self._failed_at: dict[str, float] = {}

    def run(self, work: Callable[[Attempt], Result]) -> Result:
        end, blamed = monotonic() + self._seconds, set[str]()
        running: dict[Future[Result], Attempt] = {}
        ended: SimpleQueue[Future[Result]] = SimpleQueue()
        tried, has_paused = None, False
        try:
            while (left := end - monotonic()) > self._seconds / 7:
                if (without := self._out() | blamed) != tried:
                    attempt, tried = Attempt(without), without
                    running[latest := self._threads.submit(work, attempt)] = attempt
                    latest.add_done_callback(ended.put)
                try:
                    future = ended.get(timeout=left / 2)
                except Empty:
                    if not has_paused and monotonic() > end - left / 2 + _PAUSE_SECONDS:
                        # The whole process stood still, which is no part's fault. The time starts again, once.
                        end, has_paused = monotonic() + self._seconds, True
                    elif part := attempt.part:
                        blamed.add(part)
                        self._note_stuck(latest, part)
                    continue
                if (error := future.exception()) is None:
                    return future.result()
                if (part := running[future].part) is None or _is_callers(error):
                    raise error
                blamed.add(part)
                self._note_failure(part, error)
        finally:
            for future in running:
                future.cancel()
        return work(Attempt(_ALL_THAT_CAN_STALL | blamed))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _out(self) -> frozenset[str]:
        since = monotonic() - _REST_SECONDS
        return frozenset([*self._stuck.copy().values(), *(p for p, at in self._failed_at.copy().items() if at > since)])

    def _note_stuck(self, future: Future[Any], part: str) -> None:
        def release(future: Future[Any]) -> None:
            if (error := future.exception()) and not _is_callers(error):
                self._note_failure(part, error)
            self._stuck.pop(future, None)

        if part not in self._out():
            logger.warning("Answering without %s, which is slow", part)
        self._stuck[future] = part
        future.add_done_callback(release)

    def _note_failure(self, part: str, error: BaseException) -> None:
        if part not in self._out():
            logger.warning("Answering without %s, which failed", part, exc_info=error)
        self._failed_at[part] = monotonic()


def _is_callers(error: BaseException) -> bool:
    return isinstance(error, NextwatchError) and not isinstance(error, Unavailable)
