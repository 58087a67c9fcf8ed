"""When the store counts a row as known."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Arrival:
    """A commit's stamp, and the time of the workspace's first logged request, if there has been one."""

    stamp: int
    first_request: int | None
    live: bool

    @property
    def now(self) -> str:
        return f"make_timestamp({self.stamp})"

    def known_at(self, claimed: str) -> str:
        """SQL for the claimed time, or the stamp if there is none or a service ran without the row then."""
        if self.live:
            return self.now
        latest = self.stamp if self.first_request is None else min(self.stamp, self.first_request)
        return f"CASE WHEN {claimed} <= make_timestamp({latest}) THEN {claimed} ELSE {self.now} END"
