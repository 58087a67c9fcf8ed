"""Finding the workspace that a Feast repository belongs to."""

from pathlib import Path
from weakref import WeakValueDictionary

from feast import RepoConfig

from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.workspace import Workspace

_open: WeakValueDictionary[tuple[Path, int], FeatureStore] = WeakValueDictionary()


def store_at(repo_path: Path) -> FeatureStore:
    """The plug-ins of one repository share a store, and with it its compiled plans and its memo."""
    root = Path(repo_path).resolve().parent
    key = (root, (root / "data").stat().st_ino if (root / "data").exists() else 0)
    return _open.get(key) or _open.setdefault(key, FeatureStore(Workspace(root)))


def store_of(config: RepoConfig) -> FeatureStore:
    return store_at(config.repo_path or Path.cwd())
