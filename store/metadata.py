"""The metadata database: its tables, and opening it at the current schema."""

from typing import Any, Literal

import sqlalchemy as sa

from nextwatch.store.errors import NextwatchError, Unavailable

# The newest revision in migrations/. Knowing it spares most commands the import of Alembic.
REVISION = "0002"

schema = sa.MetaData()

# One row a write to the log. `first_received` is the earliest time from which it changes any feature.
# A commit of no rows undoes an import or erases users.
commits = sa.Table(
    "commits",
    schema,
    sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("table_name", sa.String, nullable=False),
    sa.Column("committed_at", sa.BigInteger, nullable=False),
    sa.Column("first_received", sa.BigInteger, nullable=False),
    sa.Column("last_received", sa.BigInteger, nullable=False),
    sa.Column("rows", sa.BigInteger, nullable=False),
    sa.Column("origin", sa.Text, nullable=False),
)

# The Parquet files of the log. A file that is not listed here does not count.
segments = sa.Table(
    "segments",
    schema,
    sa.Column("file", sa.String, primary_key=True),
    sa.Column("table_name", sa.String, nullable=False),
    sa.Column("first_position", sa.BigInteger, nullable=False),
    sa.Column("last_position", sa.BigInteger, nullable=False),
    sa.Column("rows", sa.BigInteger, nullable=False),
    sa.Column("is_import", sa.Boolean, nullable=False),
    sa.Column("undone_at", sa.BigInteger),
)

# Live commits that are not compacted yet, each as an Arrow stream.
inbox = sa.Table(
    "inbox",
    schema,
    sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("table_name", sa.String, nullable=False),
    sa.Column("rows", sa.LargeBinary, nullable=False),
)

# Feast's registry, and the version of the definitions compiled from it. It has one row.
registry = sa.Table(
    "registry",
    schema,
    sa.Column("definitions_version", sa.String, primary_key=True),
    sa.Column("proto", sa.LargeBinary, nullable=False),
)

# Every version of the definitions, so that an old request can be recomputed.
definitions = sa.Table(
    "definitions",
    schema,
    sa.Column("version", sa.String, primary_key=True),
    sa.Column("body", sa.Text, nullable=False),
)

models = sa.Table(
    "models",
    schema,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("manifest", sa.Text, nullable=False),
)

# The files of the feature log that the audit has found to match.
audits = sa.Table(
    "audits",
    schema,
    sa.Column("file", sa.String, primary_key=True),
    sa.Column("requests", sa.BigInteger, nullable=False),
    sa.Column("values_compared", sa.BigInteger, nullable=False),
)

# In the order of `number`. The one that runs has no `stopped_at`.
experiments = sa.Table(
    "experiments",
    schema,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("number", sa.BigInteger, nullable=False),
    sa.Column("stopped_at", sa.BigInteger),
    sa.Column("body", sa.Text, nullable=False),
)

# Each user's first request in an experiment.
entries = sa.Table(
    "entries",
    schema,
    sa.Column("experiment", sa.String, primary_key=True),
    sa.Column("user_id", sa.String, primary_key=True),
    sa.Column("arm", sa.String, nullable=False),
    sa.Column("entered_at", sa.BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

facts = sa.Table(
    "facts",
    schema,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)

Fact = Literal[
    "workspace_id", "live_model", "earlier_live_models", "last_model", "first_request_at", "applied_repo_digest"
]


def get_fact(database: sa.Engine, name: Fact) -> str | None:
    with database.connect() as connection:
        return connection.scalar(sa.select(facts.c.value).where(facts.c.name == name))


def set_fact(database: sa.Engine, name: Fact, value: str | None) -> None:
    """Callers hold the workspace's write lock. None removes the fact."""
    with database.begin() as connection:
        put_fact(connection, name, value)


def put_fact(connection: sa.Connection, name: Fact, value: str | None) -> None:
    """As `set_fact`, within a transaction."""
    connection.execute(facts.delete().where(facts.c.name == name))
    if value is not None:
        connection.execute(facts.insert().values(name=name, value=value))


def connect(url: sa.URL) -> sa.Engine:
    is_sqlite = url.drivername == "sqlite"
    # The ping replaces connections that a restart of the server has broken.
    database = sa.create_engine(url, pool_pre_ping=not is_sqlite, hide_parameters=True)
    if is_sqlite:
        sa.event.listen(database, "connect", _make_durable)
    sa.event.listen(database, "handle_error", _explain)
    return database


def _explain(context: sa.engine.ExceptionContext) -> None:
    if isinstance(context.sqlalchemy_exception, sa.exc.OperationalError) and not context.is_pre_ping:
        cause = " ".join(str(context.original_exception).split())
        raise Unavailable(f"The metadata database failed ({cause}). Check that it is running, and has disk space.")


def _make_durable(connection: Any, _record: object) -> None:
    for pragma in ("busy_timeout = 60000", "journal_mode = WAL", "synchronous = FULL"):
        connection.execute(f"PRAGMA {pragma}")


def copy(source: sa.Engine, target: sa.Engine) -> None:
    """Every row as of one moment, in one transaction."""
    with source.connect() as reading, target.begin() as writing:
        is_sqlite = source.dialect.name == "sqlite"
        reading.exec_driver_sql("BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for table in schema.sorted_tables:
            for rows in reading.execute(table.select().execution_options(yield_per=1000)).mappings().partitions():
                writing.execute(table.insert(), [dict(row) for row in rows])


def scrub(database: sa.Engine) -> None:
    """Make the database's files give up the bytes of deleted rows."""
    with database.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if database.dialect.name != "sqlite":
            connection.exec_driver_sql("VACUUM FULL inbox, entries")
            return
        connection.exec_driver_sql("VACUUM")
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
            raise Unavailable("Another program keeps reading data/metadata.db. Close it, and try again.")


def is_current(database: sa.Engine) -> bool:
    with database.connect() as connection:
        return (
            sa.inspect(connection).has_table("alembic_version")
            and connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == REVISION
        )


def migrate(database: sa.Engine) -> None:
    from alembic import command, config, util

    settings = config.Config()
    settings.set_main_option("script_location", "nextwatch.migrations:")
    with database.begin() as connection:
        settings.attributes["connection"] = connection
        try:
            command.upgrade(settings, "head")
        except util.CommandError as error:
            raise NextwatchError(
                f"This workspace was written by a newer nextwatch ({error}). Upgrade nextwatch."
            ) from error
