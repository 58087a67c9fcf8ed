"""Keeping the console's work from crowding out requests."""

from collections.abc import Callable, Hashable
from time import monotonic, sleep, thread_time
from typing import Any

from nextwatch.store import pacing

# An answer is given again for this many times as long as it took, and at least for this many seconds.
_KEPT_TIMES, _KEPT_SECONDS = 20, 2
_LONGEST_REST_SECONDS = 0.5


class Desk:
    """For one thread, which does all of a worker's console work, however many pages are open."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[float, Any]] = {}
        self._rest_until = 0.0

    def do(self, work: Callable[[], Any], key: Hashable = None) -> Any:
        """It first rests for as long as the last job worked. With a `key`, a recent answer does instead."""
        self._kept = {known: kept for known, kept in self._kept.items() if kept[0] > monotonic()}
        if key in self._kept:
            return self._kept[key][1]
        sleep(max(self._rest_until - monotonic(), 0))
        pacing.put_in_background()
        began = thread_time()
        try:
            answer = work()
        finally:
            busy = thread_time() - began
            self._rest_until = monotonic() + min(busy, _LONGEST_REST_SECONDS)
        if key is not None:
            self._kept[key] = monotonic() + max(_KEPT_TIMES * busy, _KEPT_SECONDS), answer
        return answer
