"""Noting who enters an experiment, off the request path."""

import threading

from nextwatch.serving.background import Background
from nextwatch.store import clock
from nextwatch.store.experiments import entries
from nextwatch.store.experiments.entries import Entry
from nextwatch.store.workspace import Workspace

_WRITE_SECONDS = 1
_MAX_WAITING = 500_000
# A transaction is kept short, since commits of events wait for it on SQLite.
_BATCH = 2000


class Entering:
    """An entry is stored within about a second, and waits in memory while the database is down.

    One that is lost, to a crash or a long outage, is as likely in any arm. Its user enters at their next request.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._waiting: dict[tuple[str, str], Entry] = {}
        self._noting, self._writing = threading.Lock(), threading.Lock()
        self._thread = Background("entries", self._keep_writing)
        self._thread.start()

    def note(self, experiment: str, user: str, arm: str) -> None:
        with self._noting:
            if len(self._waiting) < _MAX_WAITING:
                self._waiting.setdefault((experiment, user), Entry(experiment, user, arm, clock.now()))

    def write(self) -> None:
        with self._writing, self._thread.trying("store who has entered the experiment"):
            with self._noting:
                waiting = list(self._waiting.values())
            for start in range(0, len(waiting), _BATCH):
                entries.add(self._workspace, batch := waiting[start : start + _BATCH])
                with self._noting:
                    for entry in batch:
                        del self._waiting[entry.experiment, entry.user_id]

    def close(self) -> None:
        self._thread.stop()

    def _keep_writing(self) -> None:
        while self._thread.rest(_WRITE_SECONDS):
            self.write()
        self.write()
