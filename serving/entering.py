"""Noting who enters an experiment, off the request path."""

import logging
import threading

from nextwatch.store import clock
from nextwatch.store.experiments import entries
from nextwatch.store.experiments.entries import Entry
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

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
        self._is_failing = False
        self._noting, self._writing, self._stopped = threading.Lock(), threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, name="entries", daemon=True)
        self._thread.start()

    def note(self, experiment: str, user: str, arm: str) -> None:
        with self._noting:
            if len(self._waiting) < _MAX_WAITING:
                self._waiting.setdefault((experiment, user), Entry(experiment, user, arm, clock.now()))

    def write(self) -> None:
        with self._writing:
            with self._noting:
                waiting = list(self._waiting.values())
            try:
                for start in range(0, len(waiting), _BATCH):
                    entries.add(self._workspace, batch := waiting[start : start + _BATCH])
                    with self._noting:
                        for entry in batch:
                            del self._waiting[entry.experiment, entry.user_id]
                self._is_failing = False
            except Exception as error:
                if not self._is_failing:
                    logger.warning("Could not store who has entered the experiment: %s", error)
                self._is_failing = True

    def close(self) -> None:
        self._stopped.set()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _keep_writing(self) -> None:
        while not self._stopped.wait(_WRITE_SECONDS):
            self.write()
        self.write()
