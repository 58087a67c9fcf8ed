"""Telling a spreadsheet's row of totals from a video or a user. A row needs only an id, so it would pass for one."""

import math
import re
from collections.abc import Sequence

from nextwatch.store import duck
from nextwatch.store.ingest.sheets import LINES_PER_FILE, Sheet, Sheets

_LABEL = re.compile(
    r"((grand|sub)[ -]?)?total[es]?|total g[eé]n[eé]ral|sum|summe|gesamt(ergebnis)?|итого|合计|总计|合計|総計|합계",
    re.IGNORECASE,
)
_REASON = "the row looks like the totals of the others, so remove it, or import it alone if it is real"
# Totals are often shown rounded.
_TOLERANCE = 1e-3


def reject(sheets: Sheets) -> None:
    """Give a fault to the first or last row of a file if its only word is a label, and it differs from the rest."""
    for sheet in sheets.all:
        ends = sheets.db.execute(
            f"""SELECT * EXCLUDE (_fault, _remains) FROM {sheet.table} WHERE _row IN (
                    SELECT unnest([min(_row), max(_row)]) FROM {sheet.table}
                    WHERE _fault IS NULL GROUP BY _row // {LINES_PER_FILE})"""
        ).fetchall()
        for row, *cells in ends:
            words = [cell.strip().removesuffix(":") for cell in cells if cell and any(map(str.isalpha, cell))]
            if len(words) == 1 and _LABEL.fullmatch(words[0]) and _stands_apart(sheets.db, sheet, row, cells):
                sheets.db.execute(f"UPDATE {sheet.table} SET _fault = {duck.text(_REASON)} WHERE _row = {row}")


def _stands_apart(db: duck.Connection, sheet: Sheet, row: int, cells: Sequence[str | None]) -> bool:
    """Whether it has a blank where most rows of its file have a value, or a number that is the sum of theirs."""
    for place, cell in enumerate(cells):
        number = f"try_cast(replace(c{place}, ',', '.') AS DOUBLE)"
        others, filled, total, own = duck.row(
            db,
            f"""SELECT count(*) - 1, count(*) FILTER (trim(c{place}) <> ''),
                       sum({number}) FILTER (_row <> {row}), any_value({number}) FILTER (_row = {row})
                FROM {sheet.table} WHERE _fault IS NULL AND _row // {LINES_PER_FILE} = {row // LINES_PER_FILE}""",
        )
        if not (cell or "").strip() and 2 * filled > others:
            return True
        if others > 1 and own and total and math.isclose(own, total, rel_tol=_TOLERANCE):
            return True
    return False
