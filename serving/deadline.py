"""Answering in time, without the parts that fail or are slow."""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from time import monotonic, perf_counter
from typing import Any, TypeVar

from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.online.snapshot import Snapshot

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

ONLINE_STORE, EVENT_LOG, CATALOGUE, RANKER = "online_store", "event_log", "catalogue", "ranker"

_STORES = frozenset({ONLINE_STORE, EVENT_LOG})
_REST_SECONDS, _AGAIN_SECONDS, _PAUSE_SECONDS = 1, 5, 0.02
_THREADS = 64


class TooFewError(Exception):
    """An attempt cannot fill its page without the parts that were slow."""


class Attempt:
    """One try at an answer. It says which part it is in, so that another thread can tell what is holding it up."""

    def __init__(self, without: frozenset[str] = frozenset(), slow: frozenset[str] = frozenset()) -> None:
        """`slow` are those among `without` that could be waited for."""
        self.slow = slow
        self.degraded: list[str] = []
        self.seconds: dict[str, float] = {}
        self.snapshot: Snapshot | None = None
        self.is_abandoned = False
        self._without = without
        self._part: str | None = None
        self._stage, self._since = "start", perf_counter()

    @property
    def part(self) -> str | None:
        """The online store answers for its reads alone, and not for the work that is done with them."""
        return ONLINE_STORE if self.snapshot and self.snapshot.is_reading else self._part

    def begin(self, stage: str, part: str | None = None) -> bool:
        """End the stage before. False if this one has to do without its part."""
        if self.is_abandoned:
            raise CancelledError
        now = perf_counter()
        self.seconds[self._stage] = self.seconds.get(self._stage, 0) + now - self._since
        self._stage, self._since, self._part = stage, now, None if part in self._without else part
        if part in self._without and part not in self.degraded:
            self.degraded.append(part)
        return part not in self._without


class Deadline:
    """Runs attempts in other threads. Each gets half of the time that is left before another starts beside it.

    A part that holds an attempt up is left out of every request until that attempt ends. One that fails, or
    is slow again soon, is left out for a second more. So a stuck store costs a few requests some waiting, and
    the rest none. Work that belongs to no part is waited for, and so is a slow source that the page needs.
    """

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "attempt")
        self._stuck: dict[Future[Any], str] = {}
        self._slow_at: dict[str, float] = {}
        self._failed_at: dict[str, float] = {}
        self._slow_again_at: dict[str, float] = {}

    def run(self, work: Callable[[Attempt], Result], seconds: float) -> Result:
        end, failed, slow = monotonic() + seconds, set[str](), set[str]()
        running: dict[Future[Result], Attempt] = {}
        ended: SimpleQueue[Future[Result]] = SimpleQueue()
        tried, is_patient = None, False
        try:
            while True:
                broken, late = _lately(self._failed_at) | failed, self._slow() | slow
                spared = late - broken - _STORES
                if (without := broken | (late - spared if is_patient else late)) != tried:
                    attempt, tried = Attempt(without, spared & without), without
                    running[latest := self._threads.submit(work, attempt)] = attempt
                    latest.add_done_callback(ended.put)
                began = monotonic()
                try:
                    future = ended.get(timeout=(patience := max((end - began) / 2, seconds / 8)))
                except Empty:
                    # If this thread overslept, the whole process stood still, which is no part's fault.
                    if (part := attempt.part) and monotonic() < began + patience + _PAUSE_SECONDS:
                        slow.add(part)
                        self._note_stuck(latest, part)
                    continue
                if (error := future.exception()) is None:
                    return future.result()
                if isinstance(error, TooFewError):
                    is_patient, tried = True, None if future is latest else tried
                elif (part := running[future].part) and _is_a_fault(error):
                    failed.add(part)
                    self._note_failure(part, error)
                else:
                    raise error
        finally:
            for attempt in running.values():
                attempt.is_abandoned = True

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _slow(self) -> frozenset[str]:
        return _lately(self._slow_again_at).union(self._stuck.copy().values())

    def _note_stuck(self, future: Future[Any], part: str) -> None:
        is_again = monotonic() < self._slow_at.get(part, -_AGAIN_SECONDS) + _AGAIN_SECONDS

        def release(future: Future[Any]) -> None:
            self._slow_at[part] = monotonic()
            if _is_a_fault(future.exception()):
                self._failed_at[part] = monotonic()
            elif is_again:
                self._slow_again_at[part] = monotonic()
            self._stuck.pop(future, None)

        if part not in self._slow():
            logger.warning("Answering without %s, which is slow", part)
        self._stuck[future] = part
        future.add_done_callback(release)

    def _note_failure(self, part: str, error: BaseException) -> None:
        if part not in _lately(self._failed_at):
            logger.warning("Answering without %s, which failed", part, exc_info=error)
        self._failed_at[part] = monotonic()


def _lately(times: dict[str, float]) -> frozenset[str]:
    return frozenset(part for part, at in times.copy().items() if at > monotonic() - _REST_SECONDS)


def _is_a_fault(error: BaseException | None) -> bool:
    """Of a part, and not of the caller."""
    return isinstance(error, Unavailable) or not isinstance(error, NextwatchError | CancelledError | TooFewError | None)
