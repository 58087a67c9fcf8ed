"""The `[store]` section of the settings: where the metadata and the online state are kept, and what does the work."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from pydantic import Field

from nextwatch.store import duck, files, metadata
from nextwatch.store.errors import NextwatchError, lacking_extra
from nextwatch.store.online.embedded import open_embedded
from nextwatch.store.online.kv import KeyValues
from nextwatch.store.settings import Settings
from nextwatch.store.shards import EngineName, Local, RaySettings, Sharding
from nextwatch.store.specs import digest

# These take precedence, so that a password can stay out of the file.
_VARIABLES = {"database": "NEXTWATCH_DATABASE_URL", "online": "NEXTWATCH_ONLINE_URL"}
SQLITE_FILE = "metadata.db"
_USUAL_GB = 8
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _default_memory_gb() -> float:
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(_USUAL_GB, min([machine, *(int(limit) for limit in limits if limit.isdigit())]) / 1e9)


class StoreSettings(Settings):
    # SQLite and LMDB in data/ by default.
    database: str | None = Field(None, pattern=r"^postgres(ql)?(\+psycopg)?://")
    online: str | None = Field(None, pattern=r"^(rediss?|unix)://")
    # How long a read waits for Redis.
    online_timeout_seconds: float = Field(1, gt=0)
    # How long a live write waits for an import or other long work, before it is told to try again.
    write_timeout_seconds: float = Field(10, gt=0)
    # What an import, a join or materializing plans to stay within, by working on disk.
    memory_gb: float = Field(default_factory=_default_memory_gb, ge=0.5)
    # What joins, materializes and trains.
    engine: EngineName = "local"
    ray: RaySettings = RaySettings()

    @classmethod
    def with_environment(cls, values: Mapping[str, Any]) -> Self:
        given = {key: os.environ[variable] for key, variable in _VARIABLES.items() if os.environ.get(variable)}
        return cls.parse({**values, **given}, "store.")

    def open_database(self, data: Path, lock: AbstractContextManager[Any]) -> tuple[sa.Engine, str]:
        """The database at the current schema, and the id that ties it to this folder's files."""
        try:
            url = sa.make_url(self.database).set(drivername="postgresql+psycopg") if self.database else _sqlite(data)
            database = metadata.connect(url)
        except ImportError as error:
            raise lacking_extra("`[store]`", "postgres") from error
        if not (metadata.is_current(database) and _belong_together(database, data)):
            with lock:
                metadata.migrate(database)
                if metadata.get_fact(database, "workspace_id") is None:
                    _adopt(database, data)
                if not _belong_together(database, data):
                    raise NextwatchError(
                        f"The metadata database is not the one that {data.parent} was written with. Each workspace "
                        "needs its own. Restore `[store] database`, or give a new workspace an empty database."
                    )
        return database, (data / "id").read_text()

    def open_engine(self, data: Path) -> Sharding:
        memory = int(self.memory_gb * 1e9)
        duck.keep_within(duck.Limits(memory // 2, data))
        if self.engine == "local":
            return Sharding(Local(), memory, data)
        from nextwatch.store.shards.cluster import Ray

        return Sharding(Ray(self.ray, data, memory), memory, data)

    def open_online(self, data: Path, workspace_id: str) -> KeyValues:
        if self.online is None:
            return open_embedded(data / "online")
        try:
            from nextwatch.store.online.remote import Redis
        except ImportError as error:
            raise lacking_extra("`[store]`", "redis") from error
        # A copy of a workspace has its own SQLite database, so it must not share the state.
        name = f"nextwatch:{digest([workspace_id, None if self.database else str(data)])}"
        return Redis(self.online, name, self.online_timeout_seconds)


def remove_moved_database(data: Path) -> None:
    """Delete the SQLite database that a workspace had before it moved to PostgreSQL."""
    if (data / f"{SQLITE_FILE}.moved").exists():
        for path in data.glob(f"{SQLITE_FILE}*"):
            path.unlink()


@contextmanager
def sqlite(data: Path) -> Iterator[sa.Engine]:
    """A folder's SQLite database at the current schema, whatever the settings say."""
    database = metadata.connect(_sqlite(data))
    try:
        metadata.migrate(database)
        yield database
    finally:
        database.dispose()


def _sqlite(data: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(data / SQLITE_FILE))


def _belong_together(database: sa.Engine, data: Path) -> bool:
    return (data / "id").exists() and (data / "id").read_text() == metadata.get_fact(database, "workspace_id")


def _adopt(database: sa.Engine, data: Path) -> None:
    """Give an empty database what the workspace has in SQLite, and a new id that no copy of the folder has."""
    if database.dialect.name != "sqlite" and (data / SQLITE_FILE).exists():
        with sqlite(data) as embedded:
            metadata.copy(embedded, database)
        # Left in place, it would pass for current if the setting were removed.
        (data / SQLITE_FILE).rename(data / f"{SQLITE_FILE}.moved")
    elif (data / "log").exists():
        return
    with files.atomic(data / "id") as draft:
        draft.write_text(uuid.uuid4().hex)
        metadata.set_fact(database, "workspace_id", draft.read_text())
