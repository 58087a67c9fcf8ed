"""Where posteriors are kept: a file each, which is replaced whole, beside the models that every server reads."""

import json
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from nextwatch.serving.bayes.posterior import PRIOR, Posterior
from nextwatch.serving.bayes.settings import BayesSettings
from nextwatch.serving.bayes.summary import Mover, Summary
from nextwatch.store import clock, files
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

_ARRAYS = Posterior._fields[1:]
_DAMAGED = (BadZipFile, EOFError, KeyError, TypeError, ValueError)


def folder(workspace: Workspace) -> Path:
    return workspace.data / "posteriors"


def path_of(workspace: Workspace, model: str, settings: BayesSettings) -> Path:
    return folder(workspace) / f"{settings.name(model)}.npz"


def put(path: Path, posterior: Posterior, summary: Summary) -> None:
    text = np.frombuffer(json.dumps(asdict(summary)).encode(), np.uint8)
    with files.atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, summary=text, **{name: getattr(posterior, name) for name in _ARRAYS})


def summaries(workspace: Workspace) -> list[Summary]:
    """Of every posterior that is kept, the latest first."""
    found = []
    for path in folder(workspace).glob("*.npz"):
        with suppress(FileNotFoundError, *_DAMAGED), path.open("rb") as file:
            found.append(_summary(np.load(file)["summary"].tobytes()))
    return sorted(found, key=lambda summary: -summary.updated_at)


class Shelf:
    """A process's copies. One thread at a time refreshes them, while any number read."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # By name: what tells the file from its next version, the posterior, and when it runs out.
        self._held: dict[str, tuple[object, Posterior, float]] = {}

    def get(self, model: str, settings: BayesSettings) -> Posterior:
        """The prior if there is none, or if nothing has kept it up for a half-life."""
        held = self._held.get(settings.name(model)) if settings.updates else None
        return held[1] if held and clock.now() < held[2] else PRIOR

    def refresh(self, wanted: Iterable[tuple[str, BayesSettings]]) -> None:
        held = {}
        for model, settings in wanted:
            with suppress(FileNotFoundError):
                held[settings.name(model)] = self._read(model, settings)
        self._held = held

    def _read(self, model: str, settings: BayesSettings) -> tuple[object, Posterior, float]:
        # Opening it, unlike asking for its time, makes a network file system look afresh.
        with (path := path_of(self._workspace, model, settings)).open("rb") as file:
            status, before = os.fstat(file.fileno()), self._held.get(settings.name(model))
            stamp = status.st_ino, status.st_mtime_ns, status.st_size
            if before and before[0] == stamp:
                return before
            try:
                arrays = np.load(file)
                summary = _summary(arrays["summary"].tobytes())
                posterior = Posterior(summary.version, *(arrays[name] for name in _ARRAYS))
            except _DAMAGED as error:
                logger.warning("%s is damaged (%s), and is not used until it is made again", path, error)
                return stamp, PRIOR, 0
        return stamp, posterior, summary.updated_at + settings.half_life_hours * clock.HOUR


def _summary(text: bytes) -> Summary:
    values = json.loads(text)
    return Summary(**values | {side: [Mover(**mover) for mover in values[side]] for side in ("rising", "falling")})
