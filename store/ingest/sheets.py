"""Loading any source into temporary tables of text, so that one set of rules reads them all."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import pyarrow as pa

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import paths, report, text, typed
from nextwatch.store.ingest.mapping import Mapping, snake_case

MAX_COLUMNS = 256

# A pyarrow Table, a pandas DataFrame or a list of dicts.
Rows: TypeAlias = Any

# `_row` is the file's index times this, plus the line: one number that orders and locates every row.
LINES_PER_FILE = 2**40


@dataclass(frozen=True)
class Sheet:
    """The rows of all files with one header.

    The table has `_row` and the cells `c0`, `c1`... A row that does not fit the header also has a
    `_fault`, and what it held in `_remains`.
    """

    table: str
    source: str
    header: tuple[str, ...]
    delimiter: str


class Sheets:
    def __init__(self, db: duck.Connection, mapping: Mapping) -> None:
        self.db = db
        self.mapping = mapping
        self.files: list[Path] = []
        self.notes: list[str] = []
        self._sheets: dict[tuple[tuple[str, ...], str], Sheet] = {}

    @property
    def all(self) -> list[Sheet]:
        return list(self._sheets.values())

    def locate(self, row: int) -> tuple[str | None, int]:
        """The file and line of a `_row`; for rows in memory, None and the index from 0."""
        index, line = divmod(row, LINES_PER_FILE)
        return str(self.files[index]) if self.files else None, line

    def describe(self, row: int) -> str:
        return report.place(*self.locate(row))

    def add_files(self, given: Iterable[paths.AnyPath]) -> None:
        for file in dict.fromkeys(file for path in given for file in paths.files_at(path)):
            self.files.append(file)
            if paths.is_parquet(file):
                self._add_parquet(file)
            else:
                self._add_text(file)

    def add_rows(self, rows: Rows) -> None:
        # Another thread may be halfway through importing pandas.
        if isinstance(rows, getattr(sys.modules.get("pandas"), "DataFrame", ())):
            rows = typed.from_frame(rows)
        if isinstance(rows, pa.Table):
            self._add_arrow(rows)
        elif lines := [json.dumps(row, default=typed.as_json) for row in rows]:
            self.db.register("block", pa.table({"line": range(len(lines)), "text": lines}))
            self._add_json("block")

    def _add_arrow(self, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        try:
            self.db.register("block", rows.rename_columns([f"c{i}" for i in range(rows.num_columns)]))
            self._add_typed("block", rows.column_names, first_line=0)
        except duckdb.NotImplementedException:
            # DuckDB lacks a few of Arrow's types, such as float16.
            self.add_rows(rows.to_pylist())

    def _add_parquet(self, file: Path) -> None:
        try:
            self._add_typed(f"read_parquet({duck.path(file)}, hive_partitioning = false)", None, first_line=1)
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise NextwatchError(f"{file} cannot be read as Parquet ({cause}). Export it again.") from error

    def _add_text(self, file: Path) -> None:
        lines = text.first_lines(file)
        start = "".join(lines).lstrip()
        if not start:
            self.notes.append(f"{file} is empty")
        elif start.startswith("[") and start[1:].lstrip().startswith("{"):
            raise NextwatchError(f"{file} is a JSON array. Write one object a line: jq -c '.[]' does that.")
        elif start.startswith("{") or {".jsonl", ".ndjson"} & set(file.suffixes):
            self.db.execute("CREATE OR REPLACE TEMP TABLE lines (line BIGINT, text VARCHAR)")
            for block in text.line_blocks(file):
                self.db.register("block", block)
                self.db.execute(r"INSERT INTO lines FROM block WHERE regexp_matches(text, '\S')")
            self._add_json("lines")
            self.db.execute("DROP TABLE lines")
        else:
            self._add_delimited(file, *text.find_header(lines, self.mapping.recognises))

    def _add_delimited(self, file: Path, header_line: int, delimiter: str, header: list[str]) -> None:
        if header_line > 1:
            self.notes.append(f"took line {header_line} of {file} as the header, and skipped what is above")
        width, names = len(header), f"[{', '.join(map(duck.text, header))}]"
        # Blank rows are not rows, nor is the header where it comes again in files that were joined.
        rows = rf"""(
            SELECT *, CASE
                WHEN misquoted THEN 'a quote is out of place or never closed'
                WHEN len(cells) = {width} THEN NULL
                WHEN len(cells) < {width} OR trim(array_to_string(cells[{width + 1}:], '')) <> ''
                THEN 'the row does not have the {width} cells of the header: it has ' || len(cells)
                END AS fault
            FROM block
            WHERE CASE WHEN cells[1] >= '!' AND cells[1] <> {names}[1] THEN true
                       ELSE regexp_matches(array_to_string(cells, ''), '\S') AND cells <> {names} END)"""
        cells = [f"cells[{place + 1}]" for place in range(width)]
        for block in text.record_blocks(file, delimiter, header_line):
            self.db.register("block", block)
            self._insert(rows, header, cells, "fault", "cells", delimiter)

    def _add_json(self, lines: str) -> None:
        is_object = "CASE WHEN json_valid(text) THEN ltrim(text, ' \t') ^@ '{' ELSE false END"
        keys = f"SELECT DISTINCT unnest(json_keys(text)) FROM {lines} WHERE {is_object} LIMIT {MAX_COLUMNS + 1}"
        header = sorted(key for (key,) in self.db.execute(keys).fetchall())
        pointers = [duck.text("/" + key.replace("~", "~0").replace("/", "~1")) for key in header or [""]]
        rows = f"""(
            SELECT line, text, CASE WHEN NOT fits THEN 'the row is not a valid JSON object' END AS fault,
                   json_extract_string(CASE WHEN fits THEN text END, [{", ".join(pointers)}]) AS cells
            FROM (SELECT *, {is_object} AS fits FROM {lines}))"""
        self._insert(rows, header, [f"cells[{place + 1}]" for place in range(len(header))], "fault", "[text]")

    def _add_typed(self, source: str, header: Sequence[str] | None, first_line: int) -> None:
        relation = self.db.sql(f"FROM {source}")
        cells = [typed.as_text(f"c{place}", kind.id) for place, kind in enumerate(relation.types)]
        places = ", ".join(f"c{place}" for place in range(len(cells)))
        rows = f"(SELECT *, row_number() OVER () + {first_line - 1} AS line FROM {source} AS typed({places}))"
        self._insert(rows, header or relation.columns, cells)

    def _insert(
        self,
        rows: str,
        header: Sequence[str],
        cells: list[str],
        fault: str = "NULL",
        remains: str = "NULL",
        delimiter: str = ",",
    ) -> None:
        source = str(self.files[-1]) if self.files else "The batch"
        if len(header) > MAX_COLUMNS:
            raise NextwatchError(f"{source} has more than {MAX_COLUMNS} columns. Leave some of them out.")
        # Only columns that we know, so that moving a file under run=2/ does not make its events new.
        partitions = {
            name: value
            for name, value in (paths.partitions(self.files[-1]) if self.files else {}).items()
            if self.mapping.recognises(name) and snake_case(name) not in map(snake_case, header)
        }
        key = ((*header, *partitions), delimiter)
        cells = [*cells, *map(duck.text, partitions.values())]
        query = f"""
            SELECT line + {max(len(self.files) - 1, 0) * LINES_PER_FILE}::BIGINT AS _row,
                   {fault}::VARCHAR AS _fault,
                   (CASE WHEN {fault} IS NOT NULL THEN {remains} END)::VARCHAR[] AS _remains,
                   {", ".join(f"{cell} AS c{place}" for place, cell in enumerate(cells))}
            FROM {rows}"""
        if key in self._sheets:
            self.db.execute(f"INSERT INTO {self._sheets[key].table} {query}")
        else:
            self._sheets[key] = Sheet(f"sheet_{len(self._sheets)}", source, *key)
            self.db.execute(f"CREATE TEMP TABLE {self._sheets[key].table} AS {query}")
