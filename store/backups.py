"""A backup: a folder with all of a workspace that is not derived, as of one commit, and a checksum of each file."""

import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa
import tomlkit
from pydantic import BaseModel, ValidationError

from nextwatch.store import clock, connections, erasure, files, metadata, scratch
from nextwatch.store.errors import NextwatchError, needing_space
from nextwatch.store.workspace import SETTINGS_FILE, Workspace

_MANIFEST = "backup.json"
_DATABASE = f"data/{connections.SQLITE_FILE}"
# Derived, or copied by the database's own list. The id is what ties a workspace to its servers.
_LEFT_OUT = (
    "data/online",
    "data/posteriors",
    "data/log",
    "data/id",
    f"{_DATABASE}*",
    "data/*.lock",
    "*.draft",
    "*/__pycache__",
)


class Backup(BaseModel):
    format: Literal[1] = 1
    created_at: str
    log_position: int
    bytes: int
    checksums: dict[str, str]

    def summary(self) -> dict[str, Any]:
        return self.model_dump(exclude={"format", "checksums"}) | {"files": len(self.checksums)}


def back_up(workspace: Workspace, destination: Path) -> Backup:
    """Writes, compaction and training go on. Erasures and changes to the set of models wait."""
    if destination.resolve().is_relative_to(workspace.root):
        raise NextwatchError(f"{destination} is inside the workspace. Choose a folder outside it.")
    with _new_folder(destination) as draft, workspace.upkeep:
        erasure.finish(workspace)
        # Listed before the database is read, so that it has every commit that their requests saw.
        others = [path for name in ("feature_repo", "rejected", "data") for path in _walk(workspace.root, name)]
        now = clock.to_iso_seconds(clock.now())
        position, segments = _copy_database(workspace.database, draft / _DATABASE)
        checksums = {_DATABASE: _checksum(draft / _DATABASE)}
        for name in [SETTINGS_FILE, *(f"data/log/{segment}" for segment in segments)]:
            checksums[name] = _copy(workspace.root / name, draft / name)
        for name in others:
            try:
                checksums[name] = _copy(workspace.root / name, draft / name)
            except FileNotFoundError:
                # Such as a day of the feature log that has just passed its retention.
                continue
        size = sum((draft / name).stat().st_size for name in checksums)
        backup = Backup(created_at=now, log_position=position, bytes=size, checksums=checksums)
        (draft / _MANIFEST).write_text(backup.model_dump_json(indent=1))
    return backup


def restore(source: Path, destination: Path) -> tuple[Backup, list[str]]:
    """Make a new workspace, on SQLite and LMDB. Also returns the `[store]` settings that were taken out for that."""
    try:
        backup = Backup.model_validate_json((source / _MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError) as error:
        raise NextwatchError(
            f"{source} has no readable {_MANIFEST}. Name a folder that `nextwatch backup` of this version made."
        ) from error
    with _new_folder(destination) as draft:
        for name in dict.fromkeys([SETTINGS_FILE, _DATABASE, *backup.checksums]):
            is_there = (draft / name).resolve().is_relative_to(draft) and (source / name).is_file()
            if not is_there or _copy(source / name, draft / name) != backup.checksums.get(name):
                raise NextwatchError(f"{source / name} is missing or damaged. Restore another backup.")
        _give_new_id(draft)
        return backup, _detach(draft / SETTINGS_FILE)


@contextmanager
def _new_folder(path: Path) -> Iterator[Path]:
    """Yield a draft. When the block ends it is on disk as `path`, for its owner alone."""
    path = path.resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise NextwatchError(f"{path} already exists. Choose a new folder: nothing is ever overwritten.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".draft", dir=path.parent))
    try:
        with needing_space():
            yield draft
            for inner in [*draft.rglob("*"), draft]:
                inner.chmod(0o700 if inner.is_dir() else 0o600)
                files.sync(inner)
            # This fails if the folder has gained a file since.
            draft.rename(path)
            files.sync(path.parent)
    finally:
        files.remove(draft)


def _walk(root: Path, name: str) -> Iterator[str]:
    """The files at or under a name. Links are followed."""
    if any(fnmatch(name, pattern) for pattern in (*_LEFT_OUT, f"data/{scratch.PREFIX}*")):
        return
    if (root / name).is_file():
        yield name
    for inner in sorted((root / name).glob("*")):
        yield from _walk(root, f"{name}/{inner.name}")


def _copy_database(database: sa.Engine, path: Path) -> tuple[int, list[str]]:
    """As SQLite. Returns the copy's last position, and the files of its log."""
    path.parent.mkdir()
    with connections.sqlite(path.parent) as copy:
        metadata.copy(database, copy)
        with copy.connect() as connection:
            position = connection.scalar(sa.select(sa.func.max(metadata.commits.c.position)))
            return position or 0, list(connection.scalars(sa.select(metadata.segments.c.file)))


def _copy(source: Path, target: Path) -> str:
    target.parent.mkdir(parents=True, exist_ok=True)
    return _checksum(shutil.copyfile(source, target))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _give_new_id(root: Path) -> None:
    """The original's database refuses it, and its state in Redis has another name."""
    workspace_id = uuid.uuid4().hex
    with connections.sqlite(root / "data") as database:
        metadata.set_fact(database, "workspace_id", workspace_id)
    (root / "data/id").write_text(workspace_id)
    (root / "data/log").mkdir(exist_ok=True)


def _detach(path: Path) -> list[str]:
    settings = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    removed = [key for key in ("database", "online") if settings.get("store", {}).pop(key, None)]
    path.write_text(settings.as_string(), encoding="utf-8")
    return removed
