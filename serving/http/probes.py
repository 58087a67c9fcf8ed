"""Asking the stores how they are, without waiting long for one that is stuck."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from nextwatch.serving.answers import Health
from nextwatch.serving.console.status import written_at
from nextwatch.serving.http.schemas import Problem, Readiness
from nextwatch.serving.http.threads import Threads
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.workspace import Workspace

Result = TypeVar("Result")

# Under the second that load balancers commonly allow.
_SECONDS = 0.75


@dataclass(frozen=True)
class LogState:
    """The times are in microseconds."""

    position: int
    last_event_at: int | None
    live_model: str | None
    served_model_at: int | None


@dataclass(frozen=True)
class State:
    """None stands for a store that failed or was slow."""

    scorer: Health
    log: LogState | None
    online_position: int | None

    @property
    def lacks_live_model(self) -> bool:
        return bool(self.scorer.model_error and (self.scorer.model or (self.log and self.log.live_model)))

    def readiness(self) -> Readiness:
        """What all servers share, such as Redis, leaves each of them degraded: to drop them all would be an outage.

        A server is unready if it cannot recommend, unless that is because no model is live and it can take events.
        """
        has: dict[Problem, bool] = {
            "no_model": self.log is not None and self.log.live_model is None,
            "model_not_loaded": self.lacks_live_model,
            "event_log": self.log is None,
            "online_store": self.online_position is None,
        }
        problems = [problem for problem, is_so in has.items() if is_so]
        is_useful = self.scorer.model is not None or problems == ["no_model"]
        return Readiness(
            status="unready" if not is_useful else "degraded" if problems else "ok",
            problems=problems,
            model=self.scorer.model,
            log_position=self.log.position if self.log else None,
            online_position=self.online_position,
        )


class Probes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._models = ModelRegistry(workspace)
        self._log, self._online = Threads("event log", 1, _SECONDS), Threads("online store", 1, _SECONDS)
        self._served: tuple[str | None, int | None] = None, None

    async def state(self, scorer: Health) -> State:
        log, online = await asyncio.gather(
            _or_none(self._log, lambda: self._log_state(scorer.model)), _or_none(self._online, self._online_position)
        )
        return State(scorer, log, online)

    def close(self) -> None:
        self._log.close()
        self._online.close()

    def _log_state(self, served: str | None) -> LogState:
        if served != self._served[0]:
            self._served = served, self._models.manifest(served).created_at if served else None
        last_event_at = written_at(self._workspace, "events")
        return LogState(self._workspace.log.head(), last_event_at, self._models.live_id(), self._served[1])

    def _online_position(self) -> int | None:
        head = self._workspace.online.head()
        return head.position if head else None


async def _or_none(threads: Threads, probe: Callable[[], Result]) -> Result | None:
    try:
        return await threads.run(probe)
    except Exception:
        return None
