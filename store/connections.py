"""The `[store]` section of the settings: where the metadata and the online state are kept."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from pydantic import Field

from nextwatch.store import metadata
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.definitions import digest
from nextwatch.store.online.embedded import open_embedded
from nextwatch.store.online.kv import KeyValues
from nextwatch.store.settings import Settings

# These take precedence, so that a password can stay out of the file.
_VARIABLES = {"database": "NEXTWATCH_DATABASE_URL", "online": "NEXTWATCH_ONLINE_URL"}


class StoreSettings(Settings):
    # SQLite and LMDB in data/ by default.
    database: str | None = Field(None, pattern=r"^postgres(ql)?(\+psycopg)?://")
    online: str | None = Field(None, pattern=r"^(rediss?|unix)://")

    @classmethod
    def with_environment(cls, values: Mapping[str, Any]) -> Self:
        given = {key: os.environ[variable] for key, variable in _VARIABLES.items() if os.environ.get(variable)}
        return cls.parse({**values, **given}, "store.")

    def open_database(self, data: Path) -> sa.Engine:
        if self.database is None:
            return metadata.connect(sa.URL.create("sqlite", database=str(data / "metadata.db")))
        try:
            return metadata.connect(sa.make_url(self.database).set(drivername="postgresql+psycopg"))
        except ImportError as error:
            raise _lacking("postgres") from error

    def open_online(self, data: Path, workspace_id: str) -> KeyValues:
        if self.online is None:
            return open_embedded(data / "online")
        try:
            from nextwatch.store.online.remote import Redis
        except ImportError as error:
            raise _lacking("redis") from error
        # A copy of a workspace has its own SQLite database, so it must not share the state.
        return Redis(self.online, f"nextwatch:{digest([workspace_id, None if self.database else str(data)])}")


def _lacking(extra: str) -> NextwatchError:
    return NextwatchError(f"`[store]` needs the {extra} extra. In the checkout, run: pip install '.[{extra}]'")
