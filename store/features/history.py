"""The log as features see it, in SQL: what happened, and from when until when it was known.

Besides its own columns, each row of history has these, in microseconds where they are times:

- `_happened`: what windows and "latest" go by. `_tie` orders rows that happened together.
- `_received`: a request sees the row only after this.
- `_superseded`: a request sees the row only up to and including this.
- `_began`, of an event: `_happened`, or when it was first heard of if a client's clock ran ahead.
  A request at this time sees nothing of it.
"""

from collections.abc import Iterable

from nextwatch.store import duck
from nextwatch.store.clock import BEGINNING, NEVER
from nextwatch.store.features.columns import DType
from nextwatch.store.features.definitions import Key, StoredView
from nextwatch.store.log import Log
from nextwatch.store.tables import COLUMNS, ID_COLUMN, Table

# Chinese and Japanese are written without spaces, so each of their characters is a token.
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}])"
_WORD = r"[\pL\pN\pM]+"
_TOKENS = {"query_tokens": "query", "title_tokens": "title"}

# A join is small if the log has this many rows for each of its own.
_FAR_LARGER = 10

_DTYPES = {"VARCHAR": "text", "VARCHAR[]": "text[]", "TIMESTAMP": "time"}

PLAYBACK = "user_id, video_id, playback_id"
# The stored columns that the history of events is made from.
EVENT_INPUTS = (
    *("user_id", "video_id", "playback_id", "event", "clicked", "watch_seconds"),
    *("timestamp", "received_at", "_outcome_at", "_identity"),
)
_CURRENT = f"{NEVER} AS _superseded"


def column_dtype(table: Table, column: str) -> DType | None:
    """The type of a column that nextwatch knows; None for a user's own."""
    if column in _TOKENS:
        return "text[]"
    return _DTYPES.get(COLUMNS[table][column], "float64") if column in COLUMNS[table] else None


def stored_name(column: str) -> str:
    """The stored column that a column is, or is derived from."""
    return duck.name(_TOKENS.get(column, column))


def value(table: Table, column: str, dtype: DType) -> str:
    """SQL that reads a column as a type, with times in microseconds; NULL where it cannot."""
    name = stored_name(column)
    if column in _TOKENS:
        spaced = rf"regexp_replace(nfc_normalize(lower({name})), '{_UNSPACED}', ' \1 ', 'g')"
        return f"regexp_extract_all({spaced}, '{_WORD}')"
    if dtype == "text[]":
        return name
    if dtype == "text":
        return f"{name}::VARCHAR"
    if dtype == "float64[]":
        # PostgreSQL writes {1,2}. What cannot be read is an empty list, so that it still replaces an older value.
        return f"coalesce(TRY_CAST(replace(replace({name}, '{{', '['), '}}', ']') AS DOUBLE[]), [])"
    if column in COLUMNS[table]:
        return f"epoch_us({name})" if COLUMNS[table][column] == "TIMESTAMP" else f"TRY_CAST({name} AS DOUBLE)"
    if dtype == "time":
        return f"epoch_us(TRY_CAST({name} AS TIMESTAMPTZ))"
    number = f"coalesce(TRY_CAST({name} AS DOUBLE), TRY_CAST({name} AS BOOLEAN)::DOUBLE)"
    return f"CASE WHEN isfinite({number}) THEN {number} END"


def file_value(column: str, dtype: DType) -> str:
    """SQL that reads a column of a file as a list, which is empty where there is no value."""
    if dtype.endswith("[]"):
        return f"coalesce({duck.name(column)}::JSON::{'VARCHAR' if dtype == 'text[]' else 'DOUBLE'}[], [])"
    scalar = value("files", column, dtype)
    return f"CASE WHEN {scalar} IS NULL THEN [] ELSE [{scalar}] END"


def is_watch(threshold_seconds: float, event: str) -> str:
    return f"(event = {duck.text(event)} AND coalesce(watch_seconds >= {threshold_seconds!r}::DOUBLE, true))"


class History:
    """The log up to one position. Its methods return subqueries for use on `db`."""

    def __init__(self, db: duck.Connection, log: Log, position: int) -> None:
        self.db = db
        self.log = log
        self.position = position
        self._has_playbacks: dict[str, bool] = {}

    def scan(self, table: Table, columns: Iterable[str] = (), after: int = 0) -> str:
        """Rows as they were stored. Any of `columns` that none of them has is NULL."""
        return with_columns(self.log.scan(self.db, table, self.position, after), table, columns)

    def size(self, table: Table) -> int:
        """Roughly how many rows `scan` has at most."""
        return self.log.size(table)

    def is_far_larger(self, table: Table, requests: int) -> bool:
        """Whether a join of so many requests is small, so that it pays to work out what it can leave unread."""
        return self.size(table) >= requests * _FAR_LARGER

    def rows(self, view: StoredView, after: int = 0) -> str:
        """The history that a view reads, or that which the commits after `after` alone would make."""
        stored = self.scan(view.table, view.columns, after)
        if view.table == "events":
            return self.events(stored, view.keys)
        return _file_rows(stored, view.origin) if view.file else catalogue(stored, view.table)

    def events(self, stored: str, keys: Iterable[Key] = (), *, few: bool = False) -> str:
        """The history of some stored events. With `few`, only their own part of the catalogue is read.

        Each looked-up key is a column `table.name`, with the value it had when the event happened.
        """
        events = _split_outcomes(stored)
        events = _merge_playbacks(events) if self.has_playbacks(stored) else f"(SELECT *, {_CURRENT} FROM {events})"
        for key in dict.fromkeys(keys):
            if key.table:
                if few:
                    known = self.log.scan_of(self.db, key.table, self.position, key.name, stored)
                else:
                    known = self.scan(key.table)
                known = with_columns(known, key.table, [key.name])
                events = _look_up(events, catalogue(known, key.table), key.table, key.name)
        return events

    def has_playbacks(self, stored: str) -> bool:
        """Asking is cheaper than planning their merge for nothing."""
        if stored not in self._has_playbacks:
            query = f"SELECT 1 FROM {stored} WHERE playback_id IS NOT NULL LIMIT 1"
            self._has_playbacks[stored] = bool(self.db.execute(query).fetchall())
        return self._has_playbacks[stored]


def with_columns(rows: str, table: Table, columns: Iterable[str]) -> str:
    stored = dict.fromkeys(_TOKENS.get(column, column) for column in columns)
    nulls = [f"NULL::VARCHAR AS {duck.name(column)}" for column in stored if column not in COLUMNS[table]]
    return f"(FROM {rows} UNION ALL BY NAME SELECT {', '.join(nulls)} WHERE false)" if nulls else rows


def key_column(table: Table, key: Key) -> str:
    return duck.name(f"{key.table}.{key.name}" if key.table and table == "events" else key.name)


def catalogue(stored: str, table: Table) -> str:
    """The history of some stored videos or users. An id's earliest row holds from the beginning."""
    return f"""(
        SELECT *, coalesce(epoch_us(received_at), {BEGINNING}) AS _happened,
               CASE WHEN _happened = min(_happened) OVER (PARTITION BY {ID_COLUMN[table]})
                    THEN {BEGINNING} ELSE _happened END AS _received,
               (_position << 27) + _sequence AS _tie, {_CURRENT}
        FROM {stored})"""


def _file_rows(stored: str, origin: str) -> str:
    """Of a row and its corrections, the last imported wins."""
    return f"""(
        SELECT *, epoch_us(timestamp) AS _happened, epoch_us(received_at) AS _received, _position AS _tie, {_CURRENT}
        FROM {stored} WHERE _view = {duck.text(origin)})"""


def _look_up(events: str, known: str, table: Table, column: str) -> str:
    owner = ID_COLUMN[table]
    return f"""(
        SELECT e.*, spell.value AS {duck.name(f"{table}.{column}")}
        FROM {events} e LEFT JOIN (
            SELECT {owner}, {value(table, column, "text")} AS value, _received AS since,
                   lead(_received, 1, {NEVER}) OVER (PARTITION BY {owner} ORDER BY _happened, _tie) AS until
            FROM {known} WHERE {duck.name(column)} IS NOT NULL
        ) spell ON e.{owner} = spell.{owner}
            AND least(e._happened, e._received) > spell.since AND least(e._happened, e._received) <= spell.until)"""


def _split_outcomes(stored: str) -> str:
    """An impression that carries its outcome is up to three events, the click and watch known later."""

    def part(rank: int, event: str, seconds: str, received: str, where: str) -> str:
        # The tie is 52 bits of the identity, then the part, then a byte left for the items of a list.
        return f"""
            SELECT * REPLACE ({event} AS event, {seconds} AS watch_seconds),
                   epoch_us(timestamp) AS _happened, epoch_us({received}) AS _received,
                   epoch_us(least(timestamp, received_at)) AS _began,
                   ((_identity::UHUGEINT >> 76)::BIGINT << 10) + {rank << 8} AS _tie
            FROM {stored} WHERE {where}"""

    watched = "event = 'impression' AND coalesce(watch_seconds > 0, clicked)"
    parts = [
        part(0, "event", "CASE WHEN event = 'watch' THEN watch_seconds END", "received_at", "true"),
        part(1, "'click'", "NULL", "_outcome_at", "event = 'impression' AND clicked"),
        part(2, "'watch'", "watch_seconds", "_outcome_at", watched),
    ]
    return f"({' UNION ALL '.join(parts)})"


def _merge_playbacks(events: str) -> str:
    """Each progress report replaces the one before: the longest time yet, from the earliest start."""
    report = "(event = 'watch' AND playback_id IS NOT NULL)"
    return f"""(
        SELECT *, {_CURRENT} FROM {events} WHERE NOT {report}
        UNION ALL
        SELECT * REPLACE (
                   max(watch_seconds) OVER so_far AS watch_seconds, min(timestamp) OVER so_far AS timestamp,
                   min(_happened) OVER so_far AS _happened, min(_began) OVER so_far AS _began,
                   first(_tie) OVER so_far AS _tie),
               lead(_received, 1, {NEVER}) OVER so_far
        FROM {events} WHERE {report}
        WINDOW so_far AS (PARTITION BY {PLAYBACK} ORDER BY _received, _tie ROWS UNBOUNDED PRECEDING))"""
