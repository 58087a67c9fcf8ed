"""Reading the feature log: the requests that were answered, what each returned, and from which features.

The log has a Parquet row for each request, in files of one UTC day, one model and one set of columns.
Times select requests with `start` <= time < `stop`, in epoch microseconds.
"""

import fnmatch
import heapq
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nextwatch.store import clock, duck
from nextwatch.store.clock import BEGINNING, NEVER
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.workspace import Workspace

# How the name ends of a file of requests that had no online store, and of one that counts dropped requests.
DEFAULTS, DROPPED = "-defaults.parquet", ".dropped"

# Before the name of each feature in a table of items.
FEATURE = "feature."

_TIME = f"request.{REQUEST_TIME}"
_PREVIEW = "is_preview"
# Each column of a request: its name in the files, and its type. It is null where a file lacks it.
_REQUEST = {
    "request_id": ("request_id", pa.string()),
    "user_id": ("request.user_id", pa.string()),
    "timestamp": (_TIME, pa.timestamp("us", "UTC")),
    "model": ("model", pa.string()),
    "arm": ("arm", pa.string()),
    "definitions_version": ("definitions_version", pa.string()),
    "fit_version": ("fit_version", pa.string()),
    "degraded": ("degraded", pa.list_(pa.string())),
}
_REQUESTS = pa.schema([*((name, kind) for name, (_, kind) in _REQUEST.items()), ("with_defaults", pa.bool_())])
_ITEMS = pa.schema([*_REQUESTS, ("video_id", pa.string()), ("position", pa.int32()), ("score", pa.float64())])
_BATCH_REQUESTS = 10_000


def name_at(micros: int) -> str:
    """How the name of a file begun at this time starts. Names sort as their times do."""
    return f"{clock.to_datetime(micros):%Y-%m-%d/%H%M%S}"


def day_of(micros: int) -> str:
    """The name of the folder that holds this time."""
    return name_at(min(max(micros, 0), 2**52)).partition("/")[0]


def files(workspace: Workspace, start: int = BEGINNING, stop: int = NEVER) -> list[Path]:
    """At least those with such requests, oldest first. Retention or an erasure may remove one at any time."""
    # A file of an earlier release can reach a few seconds into the next day.
    first, last = day_of(start - clock.MINUTE), day_of(stop - 1)
    days = (day for day in workspace.requests.glob("????-??-??") if first <= day.name <= last)
    return sorted(path for day in days for path in day.glob("[!.]*.parquet"))


def newest(workspace: Workspace, count: int) -> list[Path]:
    """The last files, newest first."""
    found: list[Path] = []
    for day in sorted(workspace.requests.glob("????-??-??"), reverse=True):
        if len(found) < count:
            # A busy day has tens of thousands, and names cost far less than paths.
            names = fnmatch.filter(os.listdir(day), "[!.]*.parquet")  # noqa: PTH208
            found += [day / name for name in heapq.nlargest(count - len(found), names)]
    return found


def requests(workspace: Workspace, start: int = BEGINNING, stop: int = NEVER, more: Sequence[str] = ()) -> pa.Table:
    """A row a request: `request_id`, `user_id`, `timestamp`, `model`, `arm`, `definitions_version`, `fit_version`,
    `degraded` and `with_defaults`, which says that it was answered with no online store.

    more: Further columns, by their names in the files, such as `request.surface`. Those that no file has are left out.
    """
    tables = [_of_requests(logged, more) for logged in _batches(workspace, start, stop, more)]
    return pa.concat_tables([_REQUESTS.empty_table(), *tables], promote_options="permissive")


def items(workspace: Workspace, start: int = BEGINNING, stop: int = NEVER, more: Sequence[str] = ()) -> pa.Table:
    """A row a returned video: the columns of `requests`, and `video_id`, `position` (from 1) and `score`."""
    tables = item_batches(workspace, start, stop, more=more)
    return pa.concat_tables([_ITEMS.empty_table(), *tables], promote_options="permissive")


def item_batches(
    workspace: Workspace,
    start: int = BEGINNING,
    stop: int = NEVER,
    *,
    features: Sequence[str] = (),
    more: Sequence[str] = (),
    paths: Sequence[Path] | None = None,
) -> Iterator[pa.Table]:
    """As `items`, a part at a time, with a column `FEATURE + name` for each of the features that was logged.

    The rows of one batch share their `definitions_version`, `fit_version` and `with_defaults`.

    paths: Read only these files.
    """
    logged_as = [f"{prefix}.{name}" for name in features for prefix in ("user", "items")]
    for logged in _batches(workspace, start, stop, [*more, "video_ids", "scores", *logged_as], paths):
        scores, videos = logged["scores"].combine_chunks(), logged["video_ids"].combine_chunks()
        request = pc.list_parent_indices(scores).to_numpy()
        place = np.arange(len(request)) - request.searchsorted(request)
        own = {
            "video_id": videos.values.take(videos.offsets.to_numpy()[request] + place),
            "position": pa.array(place + 1, pa.int32()),
            "score": scores.flatten(),
        }
        own |= {FEATURE + name: values.take(request) for name, values in group(logged, "user").items()}
        own |= {FEATURE + name: values.flatten() for name, values in group(logged, "items").items()}
        shared = _of_requests(logged, more).take(request)
        yield pa.table(dict(zip(shared.column_names, shared.columns, strict=True)) | own)


def scan(db: duck.Connection, workspace: Workspace, start: int, stop: int, context: Sequence[str] = ()) -> str | None:
    """A temporary table of the returned videos, named as events are; None if there are none.

    It has `request_id`, `user_id`, `video_id`, `timestamp`, `position`, `policy` (the model's id), `arm`, and the
    `context` columns as text. Previews, which nobody was shown, are left out.
    """
    table = None
    for batch in item_batches(workspace, start, stop, more=[_PREVIEW, *(f"request.{name}" for name in context)]):
        if _PREVIEW in batch.column_names and not len(batch := batch.filter(~pc.field(_PREVIEW))):
            continue
        given = {name: duck.name(f"request.{name}") for name in context if f"request.{name}" in batch.column_names}
        selected = ["request_id, user_id, video_id, timestamp::TIMESTAMP AS timestamp, position, model AS policy, arm"]
        selected += [f"{given.get(name, 'NULL')}::VARCHAR AS {duck.name(name)}" for name in context]
        db.register("served_batch", batch)
        writing = f"INSERT INTO {table}" if table else "CREATE OR REPLACE TEMP TABLE served_items AS"
        db.execute(f"{writing} SELECT {', '.join(selected)} FROM served_batch")
        db.unregister("served_batch")
        table = "served_items"
    return table


def group(table: pa.Table, prefix: str) -> dict[str, pa.Array]:
    """The columns `prefix.NAME` of a file, by name."""
    names = (name for name in table.column_names if name.startswith(f"{prefix}."))
    return {name.partition(".")[2]: table[name].combine_chunks() for name in names}


def identity(path: Path) -> str | None:
    """What the audit knows a file by. It changes with the file, and is None once that is gone."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return f"{path.parent.name}/{path.name}:{status.st_size}:{status.st_mtime_ns}"


def read(path: Path, columns: Sequence[str] | None = None) -> pa.Table | None:
    """Those of the columns that the file has, or all. None if it is gone."""
    try:
        with pq.ParquetFile(path) as file:
            return file.read(columns, use_threads=False)
    except FileNotFoundError:
        return None
    except (pa.ArrowException, OSError) as error:
        raise NextwatchError(f"{path} is damaged ({error}). Restore it, or remove it.") from error


def _batches(
    workspace: Workspace, start: int, stop: int, columns: Sequence[str], paths: Sequence[Path] | None = None
) -> Iterator[pa.Table]:
    """Files of one kind together, since a busy server writes many small ones."""
    wanted = list(dict.fromkeys([*(name for name, _ in _REQUEST.values()), *columns]))
    waiting: dict[tuple[object, ...], list[pa.Table]] = {}
    for path in files(workspace, start, stop) if paths is None else paths:
        if (table := read(path, wanted)) is None:
            continue
        times = table[_TIME].cast(pa.int64()).to_numpy()
        if not (inside := (start <= times) & (times < stop)).any():
            continue
        table = table if inside.all() else table.filter(inside)
        has_defaults = path.name.endswith(DEFAULTS)
        kind = (table.schema, table["definitions_version"][0], table["fit_version"][0], has_defaults)
        alike = waiting.setdefault(kind, [])
        alike.append(table.append_column("with_defaults", pa.repeat(has_defaults, len(table))))
        if sum(map(len, alike)) >= _BATCH_REQUESTS:
            yield pa.concat_tables(waiting.pop(kind))
    yield from map(pa.concat_tables, waiting.values())


def _of_requests(logged: pa.Table, more: Sequence[str]) -> pa.Table:
    present = set(logged.column_names)
    table = {
        name: logged[source].cast(kind) if source in present else pa.nulls(len(logged), kind)
        for name, (source, kind) in _REQUEST.items()
    }
    return pa.table(table | {name: logged[name] for name in ("with_defaults", *more) if name in present})
