"""Running a learner for each posterior that is in use, in one process at a time."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Container
from contextlib import suppress
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from nextwatch.serving.background import Background
from nextwatch.serving.bayes import shelf
from nextwatch.serving.bayes.settings import BayesSettings
from nextwatch.serving.settings import ServeSettings
from nextwatch.store import pacing
from nextwatch.store.experiments import design
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.workspace import Workspace

if TYPE_CHECKING:
    from nextwatch.serving.bayes.learner import Learner

logger = logging.getLogger(__name__)

# Between updates it rests this long, or twice as long as the last one took.
_REST_SECONDS, _LONGEST_REST_SECONDS = 1.0, 10.0
_RETRY_SECONDS = 30
_UNUSED_SECONDS = 3600


class Learning:
    """For the live model under `settings`, and for each arm of the running experiment, where updates are on.

    Whoever holds a posterior's lock learns it, and the others stand by. That only saves work: two would agree.
    """

    def __init__(self, workspace: Workspace, settings: ServeSettings) -> None:
        self._workspace, self._store, self._settings = workspace, FeatureStore(workspace), settings
        self._learners: dict[str, Learner] = {}
        self._locks: dict[str, FileLock] = {}
        self._retry_at: dict[str, float] = {}
        # A process that has never learned one may lack the settings by which another's are wanted.
        self._has_learned = False
        self._working = threading.Lock()
        self._thread = Background("learning", self._keep_learning)

    def start(self) -> None:
        self._thread.start()

    def catch_up(self) -> int:
        """Bring every posterior level with the log now, whoever else is learning it. Returns how many there are."""
        with self._working:
            wanted = self._wanted()
            for model, settings in wanted.values():
                self._learner(model, settings).update(thorough=True)
        return len(wanted)

    def close(self) -> None:
        self._thread.stop()
        self._keep_only(set())

    def _keep_learning(self) -> None:
        pacing.put_in_background()
        rest = _REST_SECONDS
        while self._thread.rest(rest):
            began = time.monotonic()
            with self._working, self._thread.trying("tell which posteriors to learn"):
                for name, (model, settings) in self._wanted().items():
                    self._try(name, model, settings)
            rest = min(max(2 * (time.monotonic() - began), _REST_SECONDS), _LONGEST_REST_SECONDS)

    def _try(self, name: str, model: str, settings: BayesSettings) -> None:
        try:
            if time.monotonic() >= self._retry_at.get(name, 0) and self._holds(name):
                self._learner(model, settings).update(thorough=False)
        except Exception as error:
            logger.warning("The posterior of %s could not be updated, and stays as it is", model, exc_info=error)
            self._retry_at[name] = time.monotonic() + _RETRY_SECONDS
            # Another process may do better.
            self._keep_only(self._locks.keys() - {name})

    def _wanted(self) -> dict[str, tuple[str, BayesSettings]]:
        experiment = design.running(self._workspace.database)
        served = [(self._store.models.live_id(), self._settings)] if self._settings.bayes.updates else []
        arms = (arm for arm in (experiment.arms if experiment else ()) if not arm.is_own)
        served += [(arm.model, self._settings.for_arm(arm.settings)) for arm in arms]
        wanted = {own.bayes.name(model): (model, own.bayes) for model, own in served if model and own.bayes.updates}
        self._keep_only(set(wanted))
        if self._has_learned:
            self._sweep(wanted)
        known, models = self._learners, self._store.models
        return {name: own for name, own in wanted.items() if name in known or models.manifest(own[0]).ranker}

    def _learner(self, model: str, settings: BayesSettings) -> Learner:
        if (name := settings.name(model)) not in self._learners:
            from nextwatch.serving.bayes.learner import Learner

            self._learners[name], self._has_learned = Learner(self._store, model, settings), True
        return self._learners[name]

    def _holds(self, name: str) -> bool:
        if name not in self._locks:
            with suppress(Timeout):
                lock = FileLock(shelf.folder(self._workspace) / f"{name}.lock", thread_local=False)
                lock.acquire(blocking=False)
                self._locks[name] = lock
        return name in self._locks

    def _keep_only(self, names: set[str]) -> None:
        self._learners = {name: learner for name, learner in self._learners.items() if name in names}
        for name in self._locks.keys() - names:
            self._locks.pop(name).release()

    def _sweep(self, wanted: Container[str]) -> None:
        """Delete the posteriors of replaced models and stopped arms, and what killed learners left."""
        folder = shelf.folder(self._workspace)
        for path in [*folder.glob("*.npz"), *folder.glob(".*.draft")]:
            with suppress(FileNotFoundError):
                if path.stem not in wanted and path.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    path.unlink()
                    path.with_suffix(".lock").unlink()


def rebuild(workspace: Workspace) -> int:
    """Delete every posterior, and make those that the workspace's settings use. Returns how many those are."""
    learning = Learning(workspace, ServeSettings.of(workspace))
    for path in shelf.folder(workspace).glob("*.npz"):
        path.unlink(missing_ok=True)
    return learning.catch_up()
