"""One try at an answer, and the parts that it can do without."""

from concurrent.futures import CancelledError
from time import perf_counter

from nextwatch.store.online.snapshot import Snapshot

# Each source of candidates is a part too, under its own name.
ONLINE_STORE, EVENT_LOG, CATALOGUE, RANKER = "online_store", "event_log", "catalogue", "ranker"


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
        self._stage, self._since = stage, now
        if part is None or part not in self._without:
            self._part = part
            return True
        self._part = None
        if part not in self.degraded:
            self.degraded.append(part)
        return False
