"""A workspace: one folder with the settings, the feature definitions and the data."""

import logging
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any

from nextwatch.store import locks, scratch
from nextwatch.store.connections import StoreSettings
from nextwatch.store.errors import NextwatchError
from nextwatch.store.log import Log
from nextwatch.store.online.state import OnlineState
from nextwatch.store.settings import read_section

logger = logging.getLogger(__name__)

SETTINGS_FILE = "nextwatch.toml"
_NEW_SETTINGS = """\
# Every setting has a default, so this file can stay empty. For example:
#
# [store]
# database = "postgresql://nextwatch@localhost/nextwatch"
# online = "redis://localhost:6379"
#
# [train]
# seed = 1
#
# [train.ranker]
# name = "lightgbm"
#
# [serve]
# candidates = 300
"""


class Workspace:
    """An open workspace. It stores no absolute path, so the folder can be moved or copied."""

    def __init__(self, path: str | Path = ".", *, engine: str | None = None) -> None:
        """`engine` takes the place of the one in the settings."""
        self.root = Path(path).resolve()
        if not (self.root / SETTINGS_FILE).is_file():
            raise NextwatchError(
                f"{self.root} is not a workspace: it has no {SETTINGS_FILE}. "
                "Name one with `nextwatch -C DIR`, or make one with `nextwatch init DIR`."
            )
        self.feature_repo = self.root / "feature_repo"
        self.data = self.root / "data"
        self.fits = self.data / "fits"
        self.requests = self.data / "requests"
        self.rejected = self.root / "rejected"
        # It is there while an erasure is not finished.
        self.erasing = self.data / "erasing"
        self.data.mkdir(exist_ok=True)
        # Every writer holds this lock.
        self.lock = locks.reentrant(self.data / "write.lock")
        # Erasures, backups and changes to the set of models take turns by this one, which live writes do not need.
        # Whoever needs several takes it first, then the compactor's, then the write lock.
        self.upkeep = locks.reentrant(self.data / "upkeep.lock")
        self.store = StoreSettings.with_environment(self.settings("store", {"engine": engine} if engine else None))
        self.sharding = self.store.open_engine(self.data)
        scratch.sweep(self.data)
        self.database, self.id = self.store.open_database(self.data, self.lock)
        self.log = Log(self.data / "log", self.database, self.lock)
        if self.erasing.exists():
            self._finish_erasing()

    @classmethod
    def create(cls, path: str | Path) -> "Workspace":
        """Lay out a new workspace with the shipped definitions, which are not applied yet."""
        root = Path(path)
        for name in (SETTINGS_FILE, "feature_repo"):
            if (root / name).exists():
                raise NextwatchError(f"{root} already has a {name}. Choose another folder.")
        template = str(resources.files("nextwatch.feature_repo"))
        shutil.copytree(template, root / "feature_repo", ignore=shutil.ignore_patterns("__*"))
        (root / SETTINGS_FILE).write_text(_NEW_SETTINGS)
        return cls(root)

    @cached_property
    def online(self) -> OnlineState:
        return OnlineState(self.store.open_online(self.data, self.id), self.log, self.sharding)

    def scratch(self) -> AbstractContextManager[Path]:
        """A folder for the block's own files, on the workspace's disk. It does not outlast a crash for long."""
        return scratch.folder(self.data)

    def settings(self, section: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
        return read_section(self.root / SETTINGS_FILE, section, overrides)

    def _finish_erasing(self) -> None:
        from nextwatch.store import erasure

        if not self.upkeep.is_locked:
            try:
                with locks.held(self.upkeep, 0):
                    erasure.finish(self)
            except NextwatchError as error:
                logger.warning("An erasure is not finished yet. %s", error)
