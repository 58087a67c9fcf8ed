"""From sheets of text to the table `staged`: typed values, or the reason why a row has none."""

import zoneinfo
from collections.abc import Callable, Iterator
from typing import Literal

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import cells, times
from nextwatch.store.ingest.mapping import NANOSECONDS, REJECT_COLUMNS, lacks
from nextwatch.store.ingest.options import DateOrder
from nextwatch.store.ingest.sheets import Sheet, Sheets
from nextwatch.store.tables import COLUMNS, ID_COLUMN, MAX_ID_BYTES, Table

Purpose = Literal["history", "live", "pairs"]

_UNREADABLE = {
    "TIMESTAMP": "is not a time in ISO 8601, or in epoch units from 1980 to 2100",
    "DOUBLE": "is not a plain number, like 1234.5",
    "INTEGER": "is not a whole number",
    "BOOLEAN": "is not true or false",
}


def stage(sheets: Sheets, purpose: Purpose) -> list[str]:
    """Make `staged`, with `_row`, `_reason` and the columns returned.

    A reason is a kind of fault, then optionally ': ' and the detail of this row.
    """
    _check_zone(sheets.mapping.options.timezone)
    if purpose != "live":
        names = dict.fromkeys(name for sheet in sheets.all for name in sheet.header)
        sheets.mapping.check_rules(list(names), sheets.all[0].source)
    cleaners = [_Cleaner(sheets, sheet, purpose) for sheet in sheets.all]
    query = " UNION ALL BY NAME ".join(f"({cleaner.query()})" for cleaner in cleaners)
    columns = list(dict.fromkeys(column for cleaner in cleaners for column in cleaner.kinds))
    if sheets.mapping.table == "events" and purpose != "pairs":
        query = f"SELECT *, {_fingerprint(columns)} FROM ({query})"
    sheets.db.execute(f"CREATE TEMP TABLE staged AS {query}")
    return columns


def staged_rows(table: Table, columns: list[str]) -> str:
    """A subquery of `staged` with every known column, in the table's order, and then the others."""
    known = [
        duck.name(column) if column in columns else f"NULL::{kind} AS {duck.name(column)}"
        for column, kind in COLUMNS[table].items()
    ]
    given = ", ".join(duck.name(column) for column in columns if column in COLUMNS[table])
    return f"(SELECT {', '.join(known)}, * EXCLUDE ({given}) FROM staged)"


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


class _Cleaner:
    """The query for one sheet. In it, a column's text is named like its value, with a leading colon."""

    def __init__(self, sheets: Sheets, sheet: Sheet, purpose: Purpose) -> None:
        self.sheets, self.sheet, self.purpose = sheets, sheet, purpose
        self.mapping = sheets.mapping
        self.known = COLUMNS[self.mapping.table]
        self.places = self.mapping.resolve(sheet.header, sheets.notes)
        self.required = self._required()
        if purpose == "live":
            self.places.pop("received_at", None)
        else:
            self._check_header()
        always = self.required
        if self.mapping.table == "events":
            always = ["user_id", "video_id", "timestamp", *([] if purpose == "pairs" else ["event"])]
        self.kinds = {column: self.known.get(column, "VARCHAR") for column in (*always, *self.places)}

    def query(self) -> str:
        values = ", ".join(f"{self._value(column)} AS {duck.name(column)}" for column in self.kinds)
        faults = " ".join(f"WHEN {condition} THEN {reason}" for condition, reason in self._faults())
        stored = {column: duck.name(column) for column in self.kinds}
        if "clicked" in stored and self.purpose != "pairs":
            stored["clicked"] = "CASE WHEN event = 'impression' THEN clicked END AS clicked"
        return f"""SELECT _row, CASE {faults} END AS _reason, {", ".join(stored.values())}
                   FROM (SELECT *, {values} FROM {self._texts(list(self.kinds))})"""

    def _required(self) -> list[str]:
        if self.mapping.table != "events":
            return [ID_COLUMN[self.mapping.table]]
        if self.purpose == "pairs":
            return ["user_id", "video_id"]
        # A log of searches alone needs no video column.
        searches = {"event", "query"} <= self.places.keys()
        return ["user_id", "timestamp"] if searches else ["user_id", "video_id", "timestamp"]

    def _check_header(self) -> None:
        if self.purpose == "history":
            self.mapping.check_format(self.sheet.header, self.sheet.source)
        if missing := [column for column in self.required if column not in self.places]:
            remedy = " ".join(f"--map {column}=COLUMN" for column in missing)
            problem = lacks(self.sheet.source, " or ".join(missing), self.sheet.header)
            raise NextwatchError(f"{problem} Say which to use with {remedy}.")

    def _texts(self, columns: list[str]) -> str:
        """A subquery of the columns' text: trimmed, and NULL where there is no value."""
        guarded = REJECT_COLUMNS[-1] in self.sheet.header
        trimmed, texts = ["_row", "_fault"], []
        for column in columns:
            spellings = [f"_c{place}" for place in self.places.get(column, [])]
            for alias in spellings:
                trimmed.append(
                    f"{cells.trimmed(cells.unguarded(alias[1:]) if guarded else alias[1:])} AS {alias}"
                )
            unknown = self.mapping.layout.unknown.get(column)
            found = [cells.present(alias, column, self.kinds[column], unknown) for alias in spellings]
            texts.append(f"coalesce({', '.join(found) or 'NULL::VARCHAR'}) AS {_text(column)}")
        return f"(SELECT *, {', '.join(texts)} FROM (SELECT {', '.join(dict.fromkeys(trimmed))} FROM {self.sheet.table}))"

    def _value(self, column: str) -> str:
        cell, kind, unit = _text(column), self.kinds[column], self.mapping.unit(column)
        decimal_comma = self.sheet.delimiter == ";"
        if column == "event":
            return self._event()
        if column not in self.places:
            return f"NULL::{kind}"
        if column not in self.known:
            return cells.own(cell, decimal_comma)
        if kind == "TIMESTAMP":
            return self._time(column)
        if kind == "DOUBLE":
            # Dividing gives the very double that the same length written in seconds does.
            number, size = cells.number(cell, decimal_comma), NANOSECONDS[unit or "s"]
            return f"{number} / {10**9 // size} + 0" if size <= 10**9 else f"{number} * {size // 10**9} + 0"
        readers: dict[str, Callable[[str], str]] = {
            "INTEGER": cells.integer,
            "BOOLEAN": cells.boolean,
            "VARCHAR[]": cells.tags,
        }
        if kind in readers:
            return readers[kind](cell)
        return f"lower({cell})" if column == "language" else cell

    def _event(self) -> str:
        name = f"lower({_text('event')})"
        if renames := self.mapping.event_names.items():
            branches = " ".join(
                f"WHEN {duck.text(theirs)} THEN {duck.text(ours)}" for theirs, ours in renames
            )
            name = f"CASE {name} {branches} ELSE {name} END"
        if self.purpose == "pairs":
            return name
        # A live row is read alone, whatever shares its batch. In a file, the other rows give the shape.
        otherwise = "'watch'"
        for column, shape in (("clicked", "'impression'"), ("event", "NULL")):
            if column in self.places and self.purpose == "history":
                used = f"EXISTS (FROM {self._texts([column])} WHERE {_text(column)} IS NOT NULL)"
                otherwise = f"CASE WHEN {used} THEN {shape} ELSE {otherwise} END"
        clicked = _text("clicked") if "clicked" in self.places else "NULL"
        return f"coalesce({name}, CASE WHEN {clicked} IS NOT NULL THEN 'impression' ELSE {otherwise} END)"

    def _time(self, column: str) -> str:
        cell, options = _text(column), self.mapping.options
        raw = f"coalesce({', '.join(f'c{place}' for place in self.places[column])})"
        odd = f"FROM {self.sheet.table} WHERE {raw} <> '' AND NOT regexp_full_match({raw}, '{times.PLAIN}')"
        # Planning the query for rare spellings takes longer than a small batch does, so look first.
        thorough = self.sheets.db.execute(f"SELECT 1 {odd} LIMIT 1").fetchone() is not None
        order = options.date_order
        if thorough and order is None and self.purpose != "live":
            order = self._date_order(column)
        return times.parse(cell, self.mapping.unit(column), options.timezone, order, thorough)

    def _date_order(self, column: str) -> DateOrder | None:
        """The order that the column's own dates prove, as 25/04/2024 does."""
        cell = _text(column)
        first, second = (f"regexp_extract({cell}, '{times.YEAR_LAST}', {group})::INT" for group in (1, 2))
        day_first, month_first, row, example = duck.row(
            self.sheets.db,
            f"""SELECT bool_or(a BETWEEN 13 AND 31 AND b <= 12), bool_or(b BETWEEN 13 AND 31 AND a <= 12),
                       min(_row) FILTER (a <> b AND least(a, b) <= 12),
                       arg_min(date, _row) FILTER (a <> b AND least(a, b) <= 12)
                FROM (SELECT _row, {cell} AS date, {first} AS a, {second} AS b FROM {self._texts([column])}
                      WHERE regexp_matches({cell}, '{times.YEAR_LAST}'))""",
        )
        if row is not None and day_first == month_first:
            raise NextwatchError(
                f"{self.sheets.describe(row)}: {column} {example} is ambiguous, and the other dates do not "
                "settle it. Add --date-order day-first or --date-order month-first."
            )
        return "month-first" if month_first else "day-first"

    def _faults(self) -> Iterator[tuple[str, str]]:
        """Conditions and reasons. A row gets the first that holds."""
        yield "_fault IS NOT NULL", "_fault"
        for column, kind in self.kinds.items():
            value, cell = duck.name(column), _text(column)
            checks = []
            if len(places := self.places.get(column, [])) > 1:
                spellings = ", ".join(f"nullif(_c{place}, '')" for place in places)
                checks.append((f"least({spellings}) <> greatest({spellings})", "is given twice, and differs"))
            if kind == "TIMESTAMP" and self.purpose == "live" and not self.mapping.options.date_order:
                year_last = f"{value} IS NULL AND regexp_matches({cell}, '{times.YEAR_LAST}')"
                checks.append((year_last, "is ambiguous, so write it in ISO 8601"))
            if kind in _UNREADABLE:
                checks.append((f"{value} IS NULL AND {cell} IS NOT NULL", _UNREADABLE[kind]))
            if kind == "DOUBLE":
                checks += [(f"{value} < 0", "is negative"), (f"isinf({value})", "is not finite")]
            if column in self.known and column.endswith("_id"):
                checks.append((f"strlen({value}) > {MAX_ID_BYTES}", f"is longer than {MAX_ID_BYTES} bytes"))
                checks.append((cells.is_rounded(value), "was rounded as a float, so export it as text"))
            for condition, fault in checks:
                yield condition, f"{duck.text(f'{column} {fault}: ')} || left({cell}, 60)"
            if missing := self._missing(column):
                yield missing, duck.text(f"{column} is missing")

    def _missing(self, column: str) -> str | None:
        """When the lack of a value is a fault."""
        lacking = f"{duck.name(column)} IS NULL"
        if self.mapping.table == "events" and self.purpose != "pairs":
            if column == "video_id":
                return f"{lacking} AND event <> 'search'"
            if column == "event":
                return lacking
        return lacking if column in self.required else None


def _text(column: str) -> str:
    return duck.name(f":{column}")
