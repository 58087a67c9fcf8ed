"""Answering in time, without the parts that fail or are slow."""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic, perf_counter
from typing import Any, Generic, TypeVar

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
        self._health = _Health()

    def run(self, work: Callable[[Attempt], Result], seconds: float) -> Result:
        end, race = monotonic() + seconds, _Race(lambda attempt: self._threads.submit(work, attempt), self._health)
        try:
            while True:
                race.start_unless_tried()
                if ended := race.wait(max((end - monotonic()) / 2, seconds / 8)):
                    if (error := ended.exception()) is None:
                        return ended.result()
                    race.learn_or_raise(ended, error)
        finally:
            race.abandon()

    def close(self) -> None:
        self._threads.shutdown(wait=False)


class _Race(Generic[Result]):
    """One request's attempts. A part that has let this request down stays out of it, however it is doing since."""

    def __init__(self, submit: Callable[[Attempt], Future[Result]], health: "_Health") -> None:
        self._submit, self._health = submit, health
        self._attempts: dict[Future[Result], Attempt] = {}
        self._ended: SimpleQueue[Future[Result]] = SimpleQueue()
        self._failed, self._slow = set[str](), set[str]()
        # What the latest attempt does without, for as long as that attempt may answer.
        self._tried: frozenset[str] | None = None
        self._waits_for_sources = False

    def start_unless_tried(self) -> None:
        """An attempt without the parts that are out now."""
        failed, slow = self._health.failed() | self._failed, self._health.slow() | self._slow
        could_wait_for = slow - failed - _STORES
        without = failed | (slow - could_wait_for if self._waits_for_sources else slow)
        if without != self._tried:
            attempt, self._tried = Attempt(without, could_wait_for & without), without
            self._latest = self._submit(attempt)
            self._attempts[self._latest] = attempt
            self._latest.add_done_callback(self._ended.put)

    def wait(self, seconds: float) -> Future[Result] | None:
        """The next attempt to end. If none does, the part that the latest is in counts as slow."""
        began = monotonic()
        with suppress(Empty):
            return self._ended.get(timeout=seconds)
        # If this thread overslept, the whole process stood still, which is no part's fault.
        if (part := self._attempts[self._latest].part) and monotonic() < began + seconds + _PAUSE_SECONDS:
            self._slow.add(part)
            self._health.note_stuck(self._latest, part)
        return None

    def learn_or_raise(self, ended: Future[Result], error: BaseException) -> None:
        if isinstance(error, TooFewError):
            self._waits_for_sources = True
            if ended is self._latest:
                self._tried = None
        elif (part := self._attempts[ended].part) and _is_a_fault(error):
            self._failed.add(part)
            self._health.note_failure(part, error)
        else:
            raise error

    def abandon(self) -> None:
        for attempt in self._attempts.values():
            attempt.is_abandoned = True


class _Health:
    """Which parts every request leaves out. Any thread may ask it, or tell it."""

    def __init__(self) -> None:
        self._stuck: dict[Future[Any], str] = {}
        self._failed, self._slow_again = _Lately(_REST_SECONDS), _Lately(_REST_SECONDS)
        self._was_slow = _Lately(_AGAIN_SECONDS)

    def failed(self) -> frozenset[str]:
        return self._failed.parts()

    def slow(self) -> frozenset[str]:
        return self._slow_again.parts().union(self._stuck.copy().values())

    def note_stuck(self, future: Future[Any], part: str) -> None:
        is_again = part in self._was_slow.parts()

        def release(future: Future[Any]) -> None:
            self._was_slow.add(part)
            if _is_a_fault(future.exception()):
                self._failed.add(part)
            elif is_again:
                self._slow_again.add(part)
            self._stuck.pop(future, None)

        if part not in self.slow():
            logger.warning("Answering without %s, which is slow", part)
        self._stuck[future] = part
        future.add_done_callback(release)

    def note_failure(self, part: str, error: BaseException) -> None:
        if part not in self.failed():
            logger.warning("Answering without %s, which failed", part, exc_info=error)
        self._failed.add(part)


class _Lately:
    """A set that forgets each part so many seconds after it was last added."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._until: dict[str, float] = {}

    def add(self, part: str) -> None:
        self._until[part] = monotonic() + self._seconds

    def parts(self) -> frozenset[str]:
        return frozenset(part for part, until in self._until.copy().items() if monotonic() < until)


def _is_a_fault(error: BaseException | None) -> bool:
    """Of a part, and not of the caller."""
    return isinstance(error, Unavailable) or not isinstance(error, NextwatchError | CancelledError | TooFewError | None)
