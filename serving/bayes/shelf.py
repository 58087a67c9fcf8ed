"""Where posteriors are kept: a file each, which is replaced whole, beside the models that every server reads."""

import json
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple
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


class _Copy(NamedTuple):
    # What tells the file from its next version. None where there is no file.
    stamp: object
    posterior: Posterior
    # One that has never been read counts from when it was first wanted.
    updated_at: int


class Shelf:
    """A process's copies. One thread at a time refreshes them, while any number read."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._copies: dict[str, _Copy] = {}

    def get(self, model: str, settings: BayesSettings) -> Posterior:
        """The prior if there is none, or if nothing has kept it up for a half-life."""
        copy = self._copies.get(settings.name(model)) if settings.updates else None
        if copy and clock.now() < copy.updated_at + settings.half_life_hours * clock.HOUR:
            return copy.posterior
        return PRIOR

    def stalest(self) -> int | None:
        """The earliest time at which one of those that are wanted was last updated."""
        return min((copy.updated_at for copy in self._copies.values()), default=None)

    def refresh(self, wanted: Iterable[tuple[str, BayesSettings]]) -> None:
        self._copies = {settings.name(model): self._read(model, settings) for model, settings in wanted}

    def _read(self, model: str, settings: BayesSettings) -> _Copy:
        path, before = path_of(self._workspace, model, settings), self._copies.get(settings.name(model))
        try:
            # Opening it, unlike asking for its time, makes a network file system look afresh.
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                stamp = status.st_ino, status.st_mtime_ns, status.st_size
                if before and before.stamp == stamp:
                    return before
                arrays = np.load(file)
                summary = _summary(arrays["summary"].tobytes())
                posterior = Posterior(summary.version, *(arrays[name] for name in _ARRAYS))
        except FileNotFoundError:
            return _Copy(None, PRIOR, before.updated_at if before else clock.now())
        except _DAMAGED as error:
            logger.warning("%s is damaged (%s), and is not used until it is made again", path, error)
            return _Copy(stamp, PRIOR, before.updated_at if before else clock.now())
        return _Copy(stamp, posterior, summary.updated_at)


def _summary(text: bytes) -> Summary:
    values = json.loads(text)
    return Summary(**values | {side: [Mover(**mover) for mover in values[side]] for side in ("rising", "falling")})
