"""Work that goes on beside requests."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


class Background(threading.Thread):
    """Its `work` is a loop that ends once `rest` is false."""

    def __init__(self, name: str, work: Callable[[], None]) -> None:
        super().__init__(target=work, name=name, daemon=True)
        self._asked_to_stop = threading.Event()
        self._failing: set[str] = set()

    def rest(self, seconds: float) -> bool:
        """Whether to go on."""
        return not self._asked_to_stop.wait(seconds)

    def stop(self) -> None:
        """It waits for the thread, unless the collector has called it from there."""
        self._asked_to_stop.set()
        if self.is_alive() and self is not threading.current_thread():
            self.join()

    @contextmanager
    def trying(self, task: str) -> Iterator[None]:
        """For a task that is tried again. A failure is logged and swallowed, and one that lasts is logged once."""
        try:
            yield
            self._failing.discard(task)
        except Exception as error:
            if task not in self._failing:
                logger.warning("Could not %s: %s", task, error)
            self._failing.add(task)
