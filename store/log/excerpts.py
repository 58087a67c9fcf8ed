"""Reading a few videos or users out of large files, which spares each live write a scan of the catalogue."""

import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store import duck
from nextwatch.store.log.pieces import Pieces, read_segments
from nextwatch.store.tables import BOOKKEEPING, ID_COLUMN, Table

# A smaller file is scanned in less time than it takes to ask for the excerpt.
_LEAST_BYTES = 500_000


class _Sorted(NamedTuple):
    """One column of a file, with what orders its rows, by the hash of the id."""

    hashes: NDArray[np.uint64]
    rows: pa.Table

    def having(self, wanted: NDArray[np.uint64]) -> pa.Table:
        starts, stops = self.hashes.searchsorted(wanted), self.hashes.searchsorted(wanted, "right")
        counts = stops - starts
        return self.rows.take(np.arange(counts.sum()) + (stops - counts.cumsum()).repeat(counts))


class Excerpts:
    """It keeps in memory each column that it is asked for. Callers hold the write lock."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Table, str], dict[tuple[Path, int], _Sorted]] = {}

    def select(self, db: duck.Connection, pieces: Pieces, table: Table, column: str, rows: str) -> str:
        """A query of at least this column of the stored rows that share an id with `rows`."""
        key, known = ID_COLUMN[table], self._kept.get((table, column), {})
        # An erasure puts another file under the same name.
        large = {path: stat.st_mtime_ns for path in pieces.files if (stat := path.stat()).st_size >= _LEAST_BYTES}
        kept = {file: known.get(file) or _read(db, file[0], table, column) for file in large.items()}
        self._kept[table, column] = kept
        rest = Pieces([path for path in pieces.files if path not in large], pieces.batches).select(db, table)
        if not kept:
            return rest
        wanted = np.unique(np.asarray(db.execute(f"SELECT hash({key}) AS id FROM {rows}").fetchnumpy()["id"]))
        name = f"excerpt_{uuid.uuid4().hex}"
        db.register(name, pa.concat_tables([own.having(wanted) for own in kept.values()], promote_options="default"))
        return f"{rest} UNION ALL BY NAME FROM {name}"


def _read(db: duck.Connection, path: Path, table: Table, column: str) -> _Sorted:
    names = ", ".join(
        duck.text(name.lower()) for name in (ID_COLUMN[table], column, "received_at", *BOOKKEEPING[table])
    )
    rows = db.sql(
        f"""SELECT hash({ID_COLUMN[table]}) AS _hash, COLUMNS(lambda name: lower(name) IN ({names}))
            FROM {read_segments(path)} ORDER BY _hash"""
    ).to_arrow_table()
    return _Sorted(rows["_hash"].to_numpy(), rows.drop_columns("_hash").combine_chunks())
