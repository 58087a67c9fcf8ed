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
        kept = [entry for entry in new if _can_enter(entry.user_id) and not _is_erased(entry, erased)]
        if kept:
            with database.begin() as connection:
                # Sorted, so that two writers cannot each hold a row that the other waits for.
                connection.execute(upsert, [entry._asdict() for entry in sorted(kept)])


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


def _is_erased(entry: Entry, erased: dict[str, tombstones.Erasure]) -> bool:
    return entry.user_id in erased and entry.entered_at <= erased[entry.user_id].stamp


def _can_enter(user_id: str) -> bool:
    """PostgreSQL refuses a text with NUL, and with it every other row of the statement."""
    return "\0" not in user_id
