"""The temporary table `staged`: every row read, with typed values or the reason why it is bad."""

import zoneinfo

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest.cleaning import Cleaner, Purpose
from nextwatch.store.ingest.sheets import Sheets
from nextwatch.store.tables import COLUMNS, Table


def stage(sheets: Sheets, purpose: Purpose) -> list[str]:
    """Make `staged`, with `_row`, `_reason` and the columns returned; events also get their hashes.

    A reason is a kind of fault, then optionally ': ' and the detail of this row.
    """
    _check_zone(sheets.mapping.options.timezone)
    if purpose != "live":
        names = dict.fromkeys(name for sheet in sheets.all for name in sheet.header)
        sheets.mapping.check_rules(list(names), sheets.all[0].source)
    cleaners = [Cleaner(sheets, sheet, purpose) for sheet in sheets.all]
    query = " UNION ALL BY NAME ".join(f"({cleaner.query()})" for cleaner in cleaners)
    columns = list(dict.fromkeys(column for cleaner in cleaners for column in cleaner.kinds))
    if sheets.mapping.table == "events" and purpose != "pairs":
        query = f"SELECT *, {_fingerprint(columns)} FROM ({query})"
    sheets.db.execute(f"CREATE TEMP TABLE staged AS {query}")
    return columns


def staged_rows(table: Table, columns: list[str], rows: str = "staged") -> str:
    """A subquery of staged rows with every known column, in the table's order, and then the others."""
    known = [
        duck.name(column) if column in columns else f"NULL::{kind} AS {duck.name(column)}"
        for column, kind in COLUMNS[table].items()
    ]
    given = ", ".join(duck.name(column) for column in columns if column in COLUMNS[table])
    return f"(SELECT {', '.join(known)}, * EXCLUDE ({given}) FROM {rows})"


def _fingerprint(columns: list[str]) -> str:
    """SQL for `_identity` and `_content`. Changing it would make every stored event new again."""
    parts = []
    for column in sorted(set(columns) - {"received_at", "event_id"}):
        value = duck.name(column)
        text = f"epoch_us({value})::VARCHAR" if column == "timestamp" else f"{value}::VARCHAR"
        # The length keeps a value from passing for the next column. A NULL drops its whole part.
        parts.append(f"{duck.text(column + ':')} || strlen({text}) || ':' || {text}")
    content = f"md5(concat({', '.join(parts)}))::UUID"
    if "event_id" not in columns:
        return f"{content} AS _identity, NULL::UUID AS _content"
    return f"""coalesce(md5(event_id)::UUID, {content}) AS _identity,
               CASE WHEN event_id IS NOT NULL THEN {content} END AS _content"""


def _check_zone(zone: str) -> None:
    if zone != "UTC" and zone not in zoneinfo.available_timezones():
        raise NextwatchError(f"There is no time zone {zone}. Give --timezone a name like Asia/Shanghai.")
