"""The query that turns one sheet's text into typed values, and finds what is wrong with each row."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Literal

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import cells, times
from nextwatch.store.ingest.mapping import NANOSECONDS, REJECT_COLUMNS, lacks
from nextwatch.store.ingest.options import DateOrder
from nextwatch.store.ingest.sheets import Sheet, Sheets
from nextwatch.store.tables import COLUMNS, ID_COLUMN, MAX_ID_BYTES

Purpose = Literal["history", "live", "pairs"]

_UNREADABLE = {
    "TIMESTAMP": "is not a time in ISO 8601, or in epoch units from 1980 to 2100",
    "DOUBLE": "is not a number like 1234.5 (with no unit, and no separator of thousands)",
    "INTEGER": "is not a whole number",
    "BOOLEAN": "is not true or false",
}


class Cleaner:
    """`kinds` has the columns that `query` gives, with their types."""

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
        trimmed, texts = {"_row", "_fault"}, []
        for column in columns:
            unknown = self.mapping.layout.unknown.get(column)
            spellings = []
            for place in self.places.get(column, []):
                cell = cells.unguarded(f"c{place}") if guarded else f"c{place}"
                trimmed.add(f"{cells.trimmed(cell)} AS _c{place}")
                spellings.append(cells.present(f"_c{place}", column, self.kinds[column], unknown))
            texts.append(f"coalesce({', '.join(spellings) or 'NULL::VARCHAR'}) AS {_text(column)}")
        return f"(SELECT *, {', '.join(texts)} FROM (SELECT {', '.join(trimmed)} FROM {self.sheet.table}))"

    def _raw(self, column: str) -> str:
        return f"coalesce({', '.join(f'c{place}' for place in self.places[column])})"

    def _any(self, condition: str) -> bool:
        query = f"SELECT 1 FROM {self.sheet.table} WHERE {condition} LIMIT 1"
        return bool(self.sheets.db.execute(query).fetchall())

    def _value(self, column: str) -> str:
        cell, kind = _text(column), self.kinds[column]
        if column == "event":
            return self._event()
        if column not in self.places:
            return f"NULL::{kind}"
        if column not in self.known:
            return cells.own(cell, decimal_comma=self.sheet.delimiter == ";")
        match kind:
            case "TIMESTAMP":
                return self._time(column)
            case "DOUBLE":
                return self._number(column)
            case "INTEGER":
                return cells.integer(cell)
            case "BOOLEAN":
                return f"try_cast({cell} AS BOOLEAN)"
            case "VARCHAR[]":
                return cells.tags(cell)
        if column == "language":
            cell = f"lower({cell})"
        return cell if column.endswith("_id") else f"nfc_normalize({cell})"

    def _number(self, column: str) -> str:
        comma, point = (cells.shows_decimal(self._raw(column), mark) for mark in ",.")
        decimal_comma = self.purpose != "live" and (self.sheet.delimiter == ";" or self._any(comma))
        number = cells.number(_text(column), decimal_comma and not self._any(point))
        seconds = Fraction(NANOSECONDS[self.mapping.unit(column) or "s"], NANOSECONDS["s"])
        # Dividing gives the very double that the length written in seconds does. Adding 0 turns -0 into 0.
        return f"{number} * {seconds.numerator} / {seconds.denominator} + 0"

    def _event(self) -> str:
        name = f"lower({_text('event')})"
        if renames := self.mapping.event_names.items():
            branches = " ".join(f"WHEN {duck.text(theirs)} THEN {duck.text(ours)}" for theirs, ours in renames)
            name = f"CASE {name} {branches} ELSE {name} END"
        if self.purpose == "pairs":
            return name
        otherwise = "'watch'"
        # A live row is read alone, whatever shares its batch. In a file, the header gives the shape.
        if self.purpose == "history" and self.places.keys() & {"event", "clicked"}:
            otherwise = "NULL" if "event" in self.places else "'impression'"
        clicked = _text("clicked") if "clicked" in self.places else "NULL"
        return f"coalesce({name}, CASE WHEN {clicked} IS NOT NULL THEN 'impression' ELSE {otherwise} END)"

    def _time(self, column: str) -> str:
        cell, options = _text(column), self.mapping.options
        raw = self._raw(column)
        # Planning the query for rare spellings takes longer than a small batch does, so look first.
        thorough = self._any(f"{raw} <> '' AND NOT regexp_full_match({raw}, '{times.PLAIN}')")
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
                checks.append((f"{value} < 0", "is negative"))
            if column in self.known and column.endswith("_id"):
                checks.append((f"strlen({value}) > {MAX_ID_BYTES}", f"is longer than {MAX_ID_BYTES} bytes"))
                checks.append((cells.is_rounded(value), "was rounded as a float, so export it as text"))
                checks.append((cells.is_nested(value), "is a list or an object"))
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
    """The name of a column's text, beside its value. No column of the user's has a colon."""
    return duck.name(f":{column}")
