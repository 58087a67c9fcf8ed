"""Taking erased users out of the feature log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nextwatch.store import files, locks, tombstones
from nextwatch.store.clock import BEGINNING, NEVER
from nextwatch.store.errors import NextwatchError
from nextwatch.store.tombstones import Erasure, Tombstones
from nextwatch.store.workspace import Workspace

_USER, _TIME = "request.user_id", "request.event_timestamp"
_LOCK = "requests.lock"
_NEVER_ERASED = Erasure(-NEVER, -NEVER)


@contextmanager
def writing(workspace: Workspace) -> Iterator[Callable[[pa.Table], pa.Table]]:
    """Write a file of the feature log in this block, with what the yielded function leaves of its table.

    Writers do not wait for each other, nor for the write lock.
    """
    with locks.plain(workspace.data / _LOCK, shared=True):
        yield partial(_kept, tombstones.load(workspace.data))


def clear(workspace: Workspace) -> int:
    """Apply the tombstones to the files, and count the requests that go."""
    # Whoever writes after this has the lock has read the tombstones.
    with locks.plain(workspace.data / _LOCK):
        files.remove_drafts(workspace.requests)
    known, removed = tombstones.load(workspace.data), 0
    for path in sorted(workspace.requests.glob("*/*.parquet")):
        try:
            removed += _clear(path, known)
        except FileNotFoundError:
            continue
        except pa.ArrowInvalid as error:
            raise NextwatchError(f"{path} is damaged ({error}). Remove it, and erase again.") from error
    return removed


def _clear(path: Path, known: Tombstones) -> int:
    with pq.ParquetFile(path) as file:
        keys = file.read([_USER, _TIME, "position", "definitions_version"])
        if not _is_erased(known, keys).any() and not _revised(known, keys, file.schema_arrow.names):
            return 0
        table = _kept(known, file.read())
    if len(table):
        with files.atomic(path) as draft:
            pq.write_table(table, draft, compression="zstd", write_statistics=False)
    else:
        path.unlink()
    return len(keys) - len(table)


def _kept(known: Tombstones, table: pa.Table) -> pa.Table:
    if not known.users or not len(table):
        return table
    table = table.drop_columns(_revised(known, table, table.column_names))
    return table.filter(~erased) if (erased := _is_erased(known, table)).any() else table


def _is_erased(known: Tombstones, table: pa.Table) -> np.ndarray:
    """A request goes if it was made before its user's erasure, or from a snapshot that still had them."""
    users = table[_USER].to_pylist()
    if not (found := known.find(set(users))):
        return np.zeros(len(users), bool)
    stamp, position = np.array([found.get(user, _NEVER_ERASED) for user in users]).T
    time, snapshot = table[_TIME].cast(pa.int64()).fill_null(BEGINNING).to_numpy(), _positions(table)
    return np.where(snapshot > 0, snapshot < position, time <= stamp)


def _revised(known: Tombstones, table: pa.Table, columns: list[str]) -> list[str]:
    """The columns that may hold something of an erased user, and can no longer be audited."""
    features = known.revised.get(table["definitions_version"][0].as_py(), [])
    if not features or not ((_positions(table) > 0) & (_positions(table) < known.revised_at)).any():
        return []
    return [name for name in columns if name.partition(".")[2] in features and not name.startswith("request.")]


def _positions(table: pa.Table) -> np.ndarray:
    return table["position"].fill_null(0).to_numpy()
