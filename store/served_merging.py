"""Merging the feature log's small files. A worker writes one every few seconds, and each repeats a long schema."""

import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from nextwatch.store import files, metadata, served
from nextwatch.store.workspace import Workspace

# The audit joins a file's candidates at once.
_MOST_REQUESTS = 1000
_JOURNAL = ".merging"


class _Audited(NamedTuple):
    path: Path
    identity: str
    table: pa.Table
    values: int


def merge(workspace: Workspace, before: int) -> int:
    """Of the files begun before this time, those that have passed the audit. Returns the bytes that were freed."""
    freed = 0
    for day in sorted(workspace.requests.glob("????-??-??")):
        with workspace.upkeep:
            _finish(day)
        # A busy day takes minutes to read, and an erasure or a rollback must not wait for that.
        for group in _groups(workspace, day, served.name_at(max(before, 0))):
            with workspace.upkeep:
                if len(group) > 1 and all(served.identity(file.path) == file.identity for file in group):
                    freed += _merge(workspace, day, group)
    return freed


def _groups(workspace: Workspace, day: Path, before: str) -> Iterator[list[_Audited]]:
    audits = metadata.audits
    with workspace.database.connect() as connection:
        small = audits.select().where(audits.c.file.startswith(f"{day.name}/"), audits.c.requests < _MOST_REQUESTS // 2)
        values = {row.file: row.values_compared for row in connection.execute(small)}
    waiting: dict[tuple[object, ...], list[_Audited]] = {}
    for path in sorted(day.glob("[!.]*.parquet")):
        identity = served.identity(path)
        if f"{day.name}/{path.name}" < before and identity and identity in values and (table := served.read(path)):
            kind = (table.schema, *(table[name][0] for name in ("model", "definitions_version", "fit_version")))
            if sum(len(file.table) for file in waiting.get(kind, ())) + len(table) > _MOST_REQUESTS:
                yield waiting.pop(kind)
            waiting.setdefault(kind, []).append(_Audited(path, identity, table, values[identity]))
    yield from waiting.values()


def _merge(workspace: Workspace, day: Path, group: list[_Audited]) -> int:
    merged = day / f"{group[0].path.name.partition('-')[0]}-{uuid.uuid4().hex[:12]}.parquet"
    table, size = pa.concat_tables(file.table for file in group), sum(file.path.stat().st_size for file in group)
    files.write(day / _JOURNAL, json.dumps([merged.name, *(file.path.name for file in group)]))
    with files.atomic(merged) as draft:
        pq.write_table(table.combine_chunks(), draft, compression="zstd", write_statistics=False)
    _finish(day)
    audits, values = metadata.audits, sum(file.values for file in group)
    with workspace.lock, workspace.database.begin() as connection:
        connection.execute(audits.delete().where(audits.c.file.in_([file.identity for file in group])))
        connection.execute(audits.delete().where(audits.c.file == served.identity(merged)))
        connection.execute(
            audits.insert().values(file=served.identity(merged), requests=len(table), values_compared=values)
        )
    return size - merged.stat().st_size


def _finish(day: Path) -> None:
    """The journal names a merged file, then its parts. They go once it is there."""
    if (journal := day / _JOURNAL).exists():
        merged, *parts = json.loads(journal.read_text())
        for name in parts if (day / merged).exists() else ():
            (day / name).unlink(missing_ok=True)
        journal.unlink()
