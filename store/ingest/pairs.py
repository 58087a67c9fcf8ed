"""Reading the (user, video, time) rows that are to be scored."""

import os

import pyarrow as pa

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import staging
from nextwatch.store.ingest.mapping import Mapping
from nextwatch.store.ingest.options import DEFAULTS, ImportOptions
from nextwatch.store.ingest.paths import AnyPath
from nextwatch.store.ingest.sheets import Rows, Sheets

_NO_PAIRS = pa.schema({"user_id": pa.string(), "video_id": pa.string(), "timestamp": pa.timestamp("us")})


def read_pairs(db: duck.Connection, path_or_rows: AnyPath | Rows, options: ImportOptions = DEFAULTS) -> pa.Table:
    """Every row in input order, read as events are: `user_id`, `video_id`, `timestamp`, then the rest.

    `timestamp` is UTC without a zone, and null where none is given. The first bad row is an error.
    """
    # A cursor has temporary tables of its own, which go when it closes.
    with db.cursor() as scratch:
        scratch.execute("SET enable_progress_bar = false")
        sheets = Sheets(scratch, Mapping("events", options))
        if isinstance(path_or_rows, str | os.PathLike):
            sheets.add_files([path_or_rows])
        else:
            sheets.add_rows(path_or_rows)
        if not sheets.all:
            return _NO_PAIRS.empty_table()
        columns = ", ".join(map(duck.name, staging.stage(sheets, "pairs")))
        first_bad = "SELECT _row, _reason FROM staged WHERE _reason IS NOT NULL ORDER BY _row LIMIT 1"
        if bad := scratch.execute(first_bad).fetchone():
            raise NextwatchError(f"{sheets.describe(bad[0])}: {bad[1]}. Mend or remove that row.")
        return scratch.sql(f"SELECT {columns} FROM staged ORDER BY _row").to_arrow_table()
