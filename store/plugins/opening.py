"""Finding the workspace that a Feast repository belongs to."""

import os
from pathlib import Path
from weakref import WeakValueDictionary

from feast import RepoConfig

from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.workspace import Workspace

_open: WeakValueDictionary[tuple[int, Path, str], FeatureStore] = WeakValueDictionary()


class Opener:
    """Gives a repository's store. Its plug-ins share one, and with it the compiled plans and the memo.

    `feast serve` forks after it has made its plug-ins, and locks and connections do not survive that.
    """

    def __init__(self, repo_path: Path) -> None:
        self._root = Path(repo_path).resolve().parent
        self._by_process: dict[int, FeatureStore] = {}

    @classmethod
    def of(cls, config: RepoConfig) -> "Opener":
        return cls(config.repo_path or Path.cwd())

    def __call__(self) -> FeatureStore:
        process = os.getpid()
        if process not in self._by_process:
            workspace = Workspace(self._root)
            key = (process, self._root, workspace.id)
            self._by_process[process] = _open.setdefault(key, FeatureStore(workspace))
        return self._by_process[process]
