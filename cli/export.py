"""Writing a table to the file that `--out` names."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from nextwatch.cli import output
from nextwatch.store import duck, files
from nextwatch.store.errors import NextwatchError

_FORMATS = {".csv": "csv", ".tsv": "csv, DELIMITER '\t'", ".jsonl": "json", ".parquet": "parquet"}
# What a spreadsheet would run. An id such as -a1B_2 calls nothing, and stays as it is.
_FORMULA = r"^([=@\t\r]|[+-].*[^\w.,\- ])"


def check(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise NextwatchError(f"--out {path} must end in one of {', '.join(_FORMATS)}.")


def deliver(table: pa.Table, path: Path, json: bool, **more: int) -> None:
    """Write it, and say so. `more` is for the JSON."""
    write(table, path)
    if json:
        return output.as_json(more | {"rows": len(table), "out": path})
    return output.say(f"Wrote {len(table):,} rows to {path}.")


def write(table: pa.Table, path: Path) -> None:
    format = _FORMATS[path.suffix.lower()]
    with duck.connect() as db, files.atomic(path) as draft:
        if format == "parquet":
            return pq.write_table(table, draft)
        rows = db.from_arrow(table)
        columns = [
            rf"regexp_replace({name}, '{_FORMULA}', '''\1') AS {name}"
            if format != "json" and kind == "VARCHAR"
            else name
            for name, kind in zip(map(duck.name, rows.columns), map(str, rows.types), strict=True)
        ]
        db.register("result", rows)
        db.execute(f"COPY (SELECT {', '.join(columns)} FROM result) TO {duck.text(draft)} (FORMAT {format})")
    return None
