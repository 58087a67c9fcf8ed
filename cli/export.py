"""Writing a table to the file that `--out` names."""

from pathlib import Path

import pyarrow as pa

from nextwatch.store import duck, files
from nextwatch.store.errors import NextwatchError

_FORMATS = {".csv": "csv", ".tsv": "csv, DELIMITER '\t'", ".jsonl": "json", ".parquet": "parquet"}
# What a spreadsheet would run. An id such as -a1B_2 calls nothing, and stays as it is.
_FORMULA = r"^([=@\t\r]|[+-].*[^\w.,\- ])"


def check(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise NextwatchError(f"--out {path} must end in one of {', '.join(_FORMATS)}.")


def write(table: pa.Table, path: Path) -> None:
    format = _FORMATS[path.suffix.lower()]
    columns = []
    for field in table.schema:
        name = duck.name(field.name)
        is_guarded = format.startswith("csv") and pa.types.is_string(field.type)
        columns.append(rf"regexp_replace({name}, '{_FORMULA}', '''\1') AS {name}" if is_guarded else name)
    with duck.connect() as db, files.atomic(path) as draft:
        db.register("result", table)
        db.execute(f"COPY (SELECT {', '.join(columns)} FROM result) TO {duck.text(draft)} (FORMAT {format})")
