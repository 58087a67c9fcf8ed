"""Keeping rejected rows in files that can be mended and imported."""

import csv
import re
from pathlib import Path

from nextwatch.store import files
from nextwatch.store.ingest.cells import FORMULA
from nextwatch.store.ingest.mapping import REJECT_COLUMNS
from nextwatch.store.ingest.sheets import Sheet, Sheets

_FORMULA = re.compile(rf"(?!-[\d.,]+$){FORMULA}")


def save(sheets: Sheets, stem: Path) -> Path:
    """Write the rows of `dropped` that have a reason: to one file, or to a folder if their headers differ."""
    spoiled = [sheet for sheet in sheets.all if sheets.db.execute(f"{_rejected(sheet)} LIMIT 1").fetchone()]
    if len(spoiled) == 1:
        return _write(sheets, spoiled[0], stem.with_suffix(".csv"))
    for number, sheet in enumerate(spoiled, 1):
        _write(sheets, sheet, stem / f"{number}.csv")
    return stem


def _rejected(sheet: Sheet) -> str:
    return f"FROM {sheet.table} JOIN dropped USING (_row) WHERE _reason IS NOT NULL"


def _write(sheets: Sheets, sheet: Sheet, path: Path) -> Path:
    # A mended file that is rejected again must not gain a second set of our columns.
    ours = len(REJECT_COLUMNS) if sheet.header[: len(REJECT_COLUMNS)] == REJECT_COLUMNS else 0
    cells = ", ".join(f"c{place}" for place in range(len(sheet.header)))
    rows = sheets.db.execute(f"SELECT _row, _reason, coalesce(_remains, [{cells}]) {_rejected(sheet)} ORDER BY 1")
    with files.atomic(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, delimiter=sheet.delimiter)
        writer.writerow([*REJECT_COLUMNS, *map(_guarded, sheet.header[ours:])])
        while block := rows.fetchmany(10_000):
            for row, reason, original in block:
                file, line = sheets.locate(row)
                kept = (original[ours:] or original) if ours else map(_guarded, original)
                writer.writerow([_guarded(file), line, reason, *kept])
    return path


def _guarded(cell: str | None) -> str | None:
    return f"'{cell}" if cell and _FORMULA.match(cell) else cell
