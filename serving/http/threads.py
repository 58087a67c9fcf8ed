"""Running what can block away from the event loop."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from nextwatch.store.errors import Unavailable

Result = TypeVar("Result")


class Threads:
    """Unlike an executor's, a job that is given up on is forgotten, and a stuck one does not hold up the exit."""

    def __init__(self, name: str, count: int, seconds: float) -> None:
        self._name, self._count, self._seconds = name, count, seconds
        self._queue: SimpleQueue[asyncio.Future[Any] | None] = SimpleQueue()
        self._jobs: dict[asyncio.Future[Any], Callable[[], Any]] = {}
        for _ in range(count):
            threading.Thread(target=self._work, name=name, daemon=True).start()

    async def run(self, job: Callable[[], Result]) -> Result:
        """First come, first served. Raises Unavailable when the time is up, which includes the wait for a thread."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        timer = loop.call_later(self._seconds, self._give_up, future)
        self._jobs[future] = job
        self._queue.put(future)
        try:
            return await future
        finally:
            timer.cancel()
            self._jobs.pop(future, None)

    def close(self) -> None:
        for _ in range(self._count):
            self._queue.put(None)

    def _give_up(self, future: asyncio.Future[Any]) -> None:
        _settle(future, None, Unavailable(f"The {self._name} did not answer within {self._seconds:g} s. Try again."))

    def _work(self) -> None:
        while future := self._queue.get():
            if job := self._jobs.pop(future, None):
                outcome: tuple[Any, Exception | None]
                try:
                    outcome = job(), None
                except Exception as error:
                    outcome = None, error
                # The loop may have ended while the job was stuck.
                with suppress(RuntimeError):
                    future.get_loop().call_soon_threadsafe(_settle, future, *outcome)


def _settle(future: asyncio.Future[Any], result: Any, error: Exception | None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
