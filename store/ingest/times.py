"""SQL that reads a cell as a UTC time, or as NULL. Patterns guard every cast, since DuckDB's is lenient."""

from nextwatch.store import duck
from nextwatch.store.ingest.mapping import NANOSECONDS
from nextwatch.store.ingest.options import DateOrder

# The two numbers before the year, in a date like 03/04/2024.
YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.]\d{4}\b"

_ISO = r"[12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
_LOCAL = rf"{_ISO}|[12]\d{{3}}-\d\d-\d\d"
_UTC = rf"{_ISO}(Z| UTC|\+00(:00)?)"
_OFFSET = rf"{_ISO} ?[+-](0\d|1[0-4])(:?[0-5]\d)?"
# What `parse` reads without being thorough.
PLAIN = rf"{_LOCAL}|{_UTC}|{_OFFSET}|\d{{9,}}(\.\d+)?"

_ZONE = r"(?:Z|UTC|GMT|(?:UTC|GMT)?([+-](?:0\d|1[0-4])):?([0-5]\d)?)"
# A zone only follows a time of day: the end of 2024-03-04 is not an offset.
_ZONED = rf"^(.*(?::\d\d|T\d{{6}})(?:[.,]\d+)?(?: ?[AP]M)?) ?{_ZONE}$"

# In these years (1980 to 2100) the size of a number tells its unit, and 202403040800 is in none of them.
_EPOCH_SECONDS = (315_532_800, 4_102_444_800)

_YEAR_FIRST = {"day-first": r"\3-\2-\1", "month-first": r"\3-\1-\2", None: r"\0"}
_NUMERIC = r"[12]\d{3}-\d\d?-\d\d?( \d\d?:\d\d(:\d\d(\.\d+)?)?)?"
_WORDED = [
    date + clock
    for date in ("%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d %Y", "%B %d %Y")
    for clock in (" %I:%M %p", " %I:%M:%S %p", "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%n")
]


def parse(cell: str, unit: str | None, zone: str, order: DateOrder | None, thorough: bool) -> str:
    """Only if `thorough` are spellings other than plain ISO 8601 and epoch numbers read."""
    # Eight digits are a date, as in 20240304.
    digits = r"-?\d+" if unit else r"\d{9,}"
    joined = f"replace(replace({cell}, ' +', '+'), ' -', '-')"
    otherwise = _spelled(f"upper({cell})", zone, order) if thorough else "NULL"
    return rf"""CASE
        WHEN regexp_full_match({cell}, '{_UTC}') THEN try_cast({cell} AS TIMESTAMP)
        WHEN regexp_full_match({cell}, '{_LOCAL}') THEN {_to_utc(f"try_cast({cell} AS TIMESTAMP)", zone)}
        WHEN regexp_full_match({cell}, '{_OFFSET}')
            THEN make_timestamp(epoch_us(try_cast({joined} AS TIMESTAMPTZ)))
        WHEN regexp_full_match({cell}, '{digits}(\.\d+)?') THEN {_epoch(cell, unit)}
        ELSE {otherwise} END"""


def _to_utc(local: str, zone: str) -> str:
    return local if zone == "UTC" else f"make_timestamp(epoch_us(timezone({duck.text(zone)}, {local})))"


def _epoch(cell: str, unit: str | None) -> str:
    number = f"try_cast({cell} AS DOUBLE)"
    first, last = _EPOCH_SECONDS
    branches = []
    for name in [unit] if unit else ["s", "ms", "us", "ns"]:
        scale = 10**9 / NANOSECONDS[name]
        # A double holds every microsecond of these years, but not every nanosecond.
        micros = f"try_cast({cell} AS BIGINT) // 1000" if name == "ns" else f"{number} * {1e6 / scale}::DOUBLE"
        branches.append(
            f"WHEN {number} BETWEEN {(-last if unit else first) * scale} AND {last * scale} "
            f"THEN make_timestamp(({micros})::BIGINT)"
        )
    return f"CASE {' '.join(branches)} END"


def _spelled(cell: str, zone: str, order: DateOrder | None) -> str:
    local = rf"regexp_replace({cell}, '{_ZONED}', '\1')"
    for pattern, replacement in (
        (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6"),
        (r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3"),
        (r"^(\d+)[/.](\d+)[/.](\d+)", r"\1-\2-\3"),
        (r"^(\d\d?)-(\d\d?)-(\d{4})", _YEAR_FIRST[order]),
        (r"(:\d\d),(\d)", r"\1.\2"),
        (r"(\d)(?:T|,?\pZ+)(\d)", r"\1 \2"),
        (r"\pZ*([AP]M)$", r" \1"),
    ):
        local = f"regexp_replace({local}, '{pattern}', '{replacement}', 'g')"
    # Left unchecked, strptime reads the word 'epoch', and takes the 04 of 04-03-24 for a year.
    moment = rf"""list_transform([{local}], lambda local: CASE
        WHEN regexp_full_match(local, '{_NUMERIC}') THEN try_cast(local AS TIMESTAMP)
        WHEN regexp_matches(local, '^[12]\d{{3}}-|[A-Z].*[ -][12]\d{{3}}( |$)')
            THEN try_strptime(local, {_WORDED})::TIMESTAMP END)[1]"""
    hours, minutes = (f"regexp_extract({cell}, '{_ZONED}', {group})" for group in (2, 3))
    offset = f"""coalesce(try_cast({hours} AS INT), 0) * 60
                 + coalesce(try_cast({hours}[1] || nullif({minutes}, '') AS INT), 0)"""
    return f"""CASE WHEN regexp_matches({cell}, '{_ZONED}') THEN {moment} - to_minutes({offset})
                    ELSE {_to_utc(moment, zone)} END"""
