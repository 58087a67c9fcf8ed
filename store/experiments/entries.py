"""Who has entered an experiment, and when. It is kept apart from the feature log, which is deleted with age."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from nextwatch.store import locks, tombstones
from nextwatch.store.metadata import entries
from nextwatch.store.workspace import Workspace

_LOCK = "entries.lock"
_SCHEMA = pa.schema({"user_id": pa.string(), "arm": pa.string(), "entered_at": pa.int64()})
_READ_ROWS = 50_000


class Entry(NamedTuple):
    experiment: str
    user_id: str
    arm: str
    entered_at: int


def add(workspace: Workspace, new: Sequence[Entry]) -> None:
    """A user's earliest entry stands, whichever process writes first. It does not wait for the write lock."""
    database = workspace.database
    insert = (sqlite if database.dialect.name == "sqlite" else postgresql).insert(entries)
    time = insert.excluded.entered_at
    upsert = insert.on_conflict_do_update(
        index_elements=list(entries.primary_key), set_={"entered_at": time}, where=time < entries.c.entered_at
    )
    with locks.plain(workspace.data / _LOCK, shared=True):
        erased = tombstones.load(workspace.data).find(entry.user_id for entry in new)
        # Sorted, so that two writers cannot each hold a row that the other waits for.
        kept = sorted(e for e in new if e.user_id not in erased or e.entered_at > erased[e.user_id].stamp)
        if kept := [entry for entry in kept if _can_enter(entry.user_id)]:
            with database.begin() as connection:
                connection.execute(upsert, [entry._asdict() for entry in kept])


def read(database: sa.Engine, experiment: str, until: int) -> pa.Table:
    """`user_id`, `arm` and `entered_at` of those who had entered by `until`."""
    query = sa.select(*entries.c[tuple(_SCHEMA.names)])
    query = query.where(entries.c.experiment == experiment, entries.c.entered_at <= until)
    with database.connect() as connection:
        pieces = connection.execute(query.execution_options(yield_per=_READ_ROWS)).partitions()
        batches = [pa.record_batch(list(zip(*rows, strict=True)), _SCHEMA) for rows in pieces]
    return pa.Table.from_batches(batches, _SCHEMA)


def erase(workspace: Workspace, user_ids: Sequence[str]) -> None:
    """Call it once their tombstones are saved: whoever adds entries after this has read them."""
    with locks.plain(workspace.data / _LOCK), workspace.database.begin() as connection:
        connection.execute(entries.delete().where(entries.c.user_id.in_(list(filter(_can_enter, user_ids)))))


def _can_enter(user_id: str) -> bool:
    """PostgreSQL refuses a text with NUL, and with it every other row of the statement."""
    return "\0" not in user_id
