"""When the store counts a row as known."""

from dataclasses import dataclass
from typing import Self

from nextwatch.store import metadata
from nextwatch.store.log import Commit
from nextwatch.store.workspace import Workspace


@dataclass(frozen=True)
class Arrival:
    """A commit's stamp, and the time of the workspace's first logged request, if there has been one."""

    stamp: int
    first_request: int | None
    live: bool

    @classmethod
    def at(cls, workspace: Workspace, commit: Commit, live: bool) -> Self:
        first_request = None if live else metadata.get_fact(workspace.database, "first_request_at")
        return cls(commit.stamp, None if first_request is None else int(first_request), live)

    @property
    def now(self) -> str:
        return f"make_timestamp({self.stamp})"

    def known_at(self, claimed: str) -> str:
        """SQL for the claimed time, or the stamp if there is none or a service ran without the row then."""
        if self.live:
            return self.now
        latest = self.stamp if self.first_request is None else min(self.stamp, self.first_request)
        return f"CASE WHEN {claimed} <= make_timestamp({latest}) THEN {claimed} ELSE {self.now} END"
