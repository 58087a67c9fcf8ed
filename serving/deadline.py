"""Answering in time, without the parts that fail or are slow."""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Generic, TypeVar

from nextwatch.serving.attempt import EVENT_LOG, ONLINE_STORE, Attempt, TooFewError
from nextwatch.store.errors import NextwatchError, Unavailable

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_STORES = frozenset({ONLINE_STORE, EVENT_LOG})
# A part rests for this long if it fails, or if it is slow again within the second of these times.
_REST_SECONDS, _AGAIN_SECONDS = 1, 5
# If a wait overruns by this much, the whole process stood still, which is no part's fault.
_PAUSE_SECONDS = 0.02
# However late it starts, an attempt gets this share of the request's time.
_LEAST_SHARE = 1 / 8
_THREADS = 64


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
        """The result of the first attempt at `work` that succeeds."""
        end = monotonic() + seconds
        race = _Race(lambda attempt: self._threads.submit(work, attempt), self._health)
        try:
            while True:
                race.start_unless_tried()
                patience = max((end - monotonic()) / 2, _LEAST_SHARE * seconds)
                ended = race.wait(patience)
                if ended is None:
                    continue
                error = ended.exception()
                if error is None:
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
        failed = self._health.failed() | self._failed
        slow = self._health.slow() | self._slow
        without, could_wait_for = failed | slow, slow - failed - _STORES
        if self._waits_for_sources:
            without -= could_wait_for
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
        part, has_overslept = self._attempts[self._latest].part, monotonic() >= began + seconds + _PAUSE_SECONDS
        if part and not has_overslept:
            self._slow.add(part)
            self._health.note_stuck(self._latest, part)
        return None

    def learn_or_raise(self, ended: Future[Result], error: BaseException) -> None:
        """Take note of what the next attempt must do otherwise. An error that no part caused is the request's."""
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
    if isinstance(error, NextwatchError):
        return isinstance(error, Unavailable)
    return not isinstance(error, CancelledError | TooFewError | None)
