import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from nextwatch.store import metadata
from nextwatch.store.errors import NextwatchError


@pytest.fixture
def database(tmp_path):
    database = metadata.connect(sa.URL.create("sqlite", database=str(tmp_path / "metadata.db")))
    metadata.migrate(database)
    return database


def test_the_migrations_give_exactly_the_schema(database):
    with database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata.schema) == []
    # Alembic's comparison leaves primary keys out.
    for name, table in metadata.schema.tables.items():
        assert sa.inspect(database).get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()


def test_the_named_revision_is_the_newest():
    settings = Config()
    settings.set_main_option("script_location", "nextwatch.migrations:")
    assert ScriptDirectory.from_config(settings).get_heads() == [metadata.REVISION]


def test_a_database_from_a_newer_version_is_refused(database):
    assert metadata.is_current(database)
    with database.begin() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    assert not metadata.is_current(database)
    with pytest.raises(NextwatchError, match="Upgrade nextwatch"):
        metadata.migrate(database)
