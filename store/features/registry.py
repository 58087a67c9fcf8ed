"""The applied definitions, as the Feast registry store keeps them in the metadata database."""

from functools import lru_cache

import sqlalchemy as sa

from nextwatch.store import metadata
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.definitions import Definitions


def current_version(database: sa.Engine) -> str:
    with database.connect() as connection:
        version: str | None = connection.scalar(sa.select(metadata.registry.c.definitions_version))
    if version is None:
        raise NextwatchError("No features are applied yet. Run `feast apply` in feature_repo/.")
    return version


def current(database: sa.Engine) -> Definitions:
    return load(database, current_version(database))


@lru_cache(maxsize=16)
def load(database: sa.Engine, version: str) -> Definitions:
    query = sa.select(metadata.definitions.c.body).where(metadata.definitions.c.version == version)
    with database.connect() as connection:
        definitions = Definitions.model_validate_json(connection.execute(query).scalar_one())
    # A later release may hash them differently, and they must keep the name that logged requests know.
    vars(definitions)["version"] = version
    return definitions


def read_proto(database: sa.Engine) -> bytes | None:
    with database.connect() as connection:
        return connection.scalar(sa.select(metadata.registry.c.proto))


def write(database: sa.Engine, proto: bytes, definitions: Definitions) -> None:
    """Store Feast's registry with what was compiled from it. Callers hold the write lock."""
    history, version = metadata.definitions, definitions.version
    with database.begin() as connection:
        if not connection.scalar(sa.select(history.c.version).where(history.c.version == version)):
            connection.execute(history.insert().values(version=version, body=definitions.model_dump_json()))
        connection.execute(metadata.registry.delete())
        connection.execute(metadata.registry.insert().values(definitions_version=version, proto=proto))
