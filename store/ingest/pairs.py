"""Reading the (user, video, time) rows that are to be scored."""

import os
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import staging
from nextwatch.store.ingest.mapping import Mapping
from nextwatch.store.ingest.options import DEFAULTS, ImportOptions
from nextwatch.store.ingest.paths import AnyPath, is_parquet
from nextwatch.store.ingest.sheets import Rows, Sheets

_NO_PAIRS = pa.schema({"user_id": pa.string(), "video_id": pa.string(), "timestamp": pa.timestamp("us")})


def read_pairs(db: duck.Connection, path_or_rows: AnyPath | Rows, options: ImportOptions = DEFAULTS) -> pa.Table:
    """Every row in input order, read as events are: `user_id`, `video_id`, `timestamp`, then the rest.

    `timestamp` is UTC without a zone, and null where none is given. The first bad row is an error.
    """
    return read_pairs_and_cells(db, path_or_rows, options)[0]


def read_pairs_and_cells(
    db: duck.Connection, path_or_rows: AnyPath | Rows, options: ImportOptions
) -> tuple[pa.Table, pa.Table]:
    """As `read_pairs`, and the same rows as they were given, with their own names and, if they had any, types."""
    # A cursor has temporary tables of its own, which go when it closes.
    with db.cursor() as scratch:
        scratch.execute("SET enable_progress_bar = false")
        sheets = Sheets(scratch, Mapping("events", options))
        if isinstance(path_or_rows, str | os.PathLike):
            sheets.add_files([path_or_rows])
        else:
            sheets.add_rows(path_or_rows)
        if not sheets.all:
            return _NO_PAIRS.empty_table(), _NO_PAIRS.empty_table()
        columns = ", ".join(map(duck.name, staging.stage(sheets, "pairs")))
        first_bad = "SELECT _row, _reason FROM staged WHERE _reason IS NOT NULL ORDER BY _row LIMIT 1"
        if bad := scratch.execute(first_bad).fetchone():
            raise NextwatchError(f"{sheets.describe(bad[0])}: {bad[1]}. Mend or remove that row.")
        pairs = scratch.sql(f"SELECT {columns} FROM staged ORDER BY _row").to_arrow_table()
        return pairs, _as_given(sheets, path_or_rows) if len(sheets.all) == 1 else pairs


def _as_given(sheets: Sheets, source: AnyPath | Rows) -> pa.Table:
    if sheets.files and all(map(is_parquet, sheets.files)):
        return pa.concat_tables((pq.ParquetFile(file).read() for file in sheets.files), promote_options="permissive")
    if not sheets.files:
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return pa.table(source) if hasattr(source, "columns") else pa.Table.from_struct_array(pa.array(source))
    (sheet,) = sheets.all
    cells = sheets.db.sql(rf"SELECT COLUMNS('^c\d+$') FROM {sheet.table} ORDER BY _row").to_arrow_table()
    return cells.rename_columns(list(sheet.header))
