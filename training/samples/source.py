"""Reading samples from the log."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store import duck
from nextwatch.store.attribution import Attribution
from nextwatch.store.clock import BEGINNING, DAY, NEVER, SECOND
from nextwatch.store.features import columns, history
from nextwatch.store.features.columns import REQUEST_TIME, DType
from nextwatch.store.features.history import History
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.training.samples import negatives
from nextwatch.training.samples.outcomes import with_outcomes
from nextwatch.training.samples.rows import CLICKED, OUTCOMES, OWN, POSITION, RECEIVED, REQUEST, SECONDS, SEEN, Samples
from nextwatch.training.settings import SampleSettings

NO_WATCHES = (
    "Import some. If yours have another name, add `--map event:watch=NAME`. If you log only clicks, "
    'give the events source in feature_repo/features.py watch_event="click".'
)

# What attribution takes for each event of the log, and more for each byte of its ids.
_EVENT_BYTES, _ID_COPIES = 500, 4
_REQUEST_KEY = "CASE WHEN request_id IS NULL THEN 0 ELSE (hash(request_id) >> 1)::BIGINT END"


def request_keys(request_ids: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    """The numbers that the column `REQUEST` has for these ids. They may differ between versions of DuckDB."""
    with duck.connect() as db:
        db.register("requests", pa.table({"request_id": request_ids}))
        return np.asarray(duck.table(db, f"SELECT {_REQUEST_KEY} AS key FROM requests")["key"])


# The columns that can give an outcome on its impression's own row. The first that a log has counts.
_FLAGS = {"like": ("liked", "is_like"), "dislike": ("disliked", "is_hate"), "convert": ("converted",)}


class SampleSource:
    """The log as it was known just before `until`. Samples carry the `context` columns of their events.

    served: What the feature log says was returned, from `served.scan`.
    skip: Days, in UTC, that give no samples.
    before: No sample is from this time or later.
    """

    def __init__(
        self,
        past: History,
        until: int,
        context: dict[str, DType],
        served: str | None = None,
        skip: Sequence[date] = (),
        before: int = NEVER,
    ) -> None:
        self.before = min(before, until)
        self._skipped = [(day - date(1970, 1, 1)).days for day in skip]
        self._served = served
        self._kinds: dict[str, dict[str, int]] = {}
        self._history = past
        self._until = until
        self._context = context
        self._ids = {"user_id": Vocabulary(), "video_id": Vocabulary()}
        self._events = f"""(
            FROM {past.events(past.scan("events", context))}
            WHERE _happened < {until} AND _received < {until} AND _superseded >= {until} AND user_id IS NOT NULL)"""

    @property
    def events(self) -> str:
        """A subquery of the events, with the columns of history."""
        return self._events

    def subset(self, table: str, condition: str) -> "SampleSource":
        """The same source with only the events that meet an SQL condition, read once into a temporary table."""
        self._history.db.execute(f"CREATE TEMP TABLE {duck.name(table)} AS FROM {self._events} WHERE {condition}")
        narrowed = copy(self)
        narrowed._events = duck.name(table)
        return narrowed

    def watches(self, threshold_seconds: float, event: str = "watch") -> Samples:
        """With their length, and when they were received."""
        watches = f"FROM {self._events} WHERE {history.is_watch(threshold_seconds, event)}"
        return self._read([watches], {SECONDS: "watch_seconds", RECEIVED: "_received"})

    def impressions(self, attribution_seconds: int) -> Samples:
        """With all the watch time that followed from each (missing if unknown), and whether it was taken."""
        shares = self._by_users(self._attribution(attribution_seconds))
        seen = [f"WITH {share.tables} FROM labelled WHERE _seen" for share in shares]
        return self._read(seen, {SECONDS: "_seconds", CLICKED: "_clicked"})

    def outcomes(self, attribution_seconds: int) -> str:
        """A subquery of the clicks and watches, each with the identity of its `impression`, or NULL."""
        return self._attribution(attribution_seconds).outcomes

    def labelled(self, settings: SampleSettings, seed: int) -> Samples:
        """What the ranker can learn from: the rows, seen or served, that the rules for negatives and source keep.

        They have every label, `REQUEST`, `POSITION`, `SEEN` and `OWN`. A further outcome that no row has is left out.
        """
        present = self._history.db.sql(f"FROM {self._events}").columns
        flags = {event: name for event, names in _FLAGS.items() for name in reversed(names) if name in present}
        attribution = self._attribution(settings.attribution_seconds, settings.own)
        attribution = replace(attribution, context=[*self._context, *flags.values()])
        further = [event for event in OUTCOMES if event in self._latest]
        queries = []
        for share in self._by_users(attribution):
            rows = share.with_further(further, round(settings.conversion_days * DAY), flags)
            rows = negatives.kept(rows, settings, seed, has_served=share.has_served)
            queries.append(f"FROM ({rows}) WHERE _own OR {settings.source != 'own'}")
        numbers = {SECONDS: "_seconds", CLICKED: "_clicked", SEEN: "_seen", OWN: "_own", REQUEST: _REQUEST_KEY}
        numbers |= {POSITION: "position::FLOAT"} | {OUTCOMES[event]: f"_{event}_days" for event in (*further, *flags)}
        samples = self._read(queries, numbers)
        return with_outcomes(samples, settings, max(self._latest.values(), default=0), seed)

    @property
    def _latest(self) -> dict[str, int]:
        """When each kind of event last happened. Asking is cheaper than planning joins for those that never did."""
        if self._events not in self._kinds:
            query = f"SELECT event, max(_began) FROM {self._events} GROUP BY event"
            self._kinds[self._events] = dict(self._history.db.execute(query).fetchall())
        return self._kinds[self._events]

    def _attribution(self, seconds: int, own: Sequence[str] = ()) -> Attribution:
        has_served = self._served is not None or "served" in self._latest
        return Attribution(self._events, seconds * SECOND, self._until, has_served, self._served, own, self._context)

    def _by_users(self, whole: Attribution) -> list[Attribution]:
        """In shares that fit in memory. Attribution holds so many joins at once that spilling does not save it."""
        db = self._history.db
        served = duck.row(db, f"SELECT count(*) FROM {self._served}")[0] if self._served else 0
        first = f"(FROM {self._history.scan('events')} LIMIT 10_000)"
        (ids,) = duck.row(db, f"SELECT avg(strlen(concat(user_id, video_id, request_id))) FROM {first}")
        size = (self._history.log.size("events") + served) * (_EVENT_BYTES + _ID_COPIES * (ids or 0))
        count = math.ceil(size / duck.memory())
        if count <= 1:
            return [whole]
        shares = (f"WHERE hash(user_id) % {count} = {share}" for share in range(count))
        return [
            replace(
                whole, events=f"(FROM {whole.events} {own})", logged=whole.logged and f"(FROM {whole.logged} {own})"
            )
            for own in shares
        ]

    def videos(self) -> list[tuple[str, int]]:
        """Every video, and since when it exists: its first event, its publication, or else the beginning."""
        query = f"""
            SELECT video_id, min(since) FROM (
                SELECT video_id, coalesce(epoch_us(min(published_at)), {BEGINNING}) AS since
                FROM {self._history.scan("videos")} GROUP BY video_id
                UNION ALL SELECT video_id, _began FROM {self._events} WHERE video_id IS NOT NULL)
            GROUP BY video_id ORDER BY video_id"""
        return self._history.db.execute(query).fetchall()

    def _read(self, queries: Sequence[str], numbers: dict[str, str]) -> Samples:
        context = [f"{history.value('events', n, dtype)} AS {duck.name(n)}" for n, dtype in self._context.items()]
        selected = [*self._ids, "_began", *context, *(f"{sql} AS {name}" for name, sql in numbers.items())]
        wanted = f"NOT list_contains({self._skipped}::BIGINT[], _happened // {DAY})" if self._skipped else "true"
        wanted += f" AND _began < {self.before}"
        parts = (f"SELECT {', '.join(selected)}, _tie FROM ({rows}) WHERE {wanted}" for rows in queries)
        table = pa.concat_tables(self._with_codes(f"{part} ORDER BY _began, _tie") for part in parts)
        if len(queries) > 1:
            table = table.sort_by([("_began", "ascending"), ("_tie", "ascending")])
        return Samples(
            {name: Texts(np.array(table[name]), ids) for name, ids in self._ids.items()}
            | {REQUEST_TIME: columns.from_arrow(table["_began"], "time")}
            | {name: columns.from_values(name, table[name], dtype) for name, dtype in self._context.items()}
            | {name: table[name].to_numpy() for name in numbers}
        )

    def _with_codes(self, query: str) -> pa.Table:
        """Its result with numbers for the ids, whose texts can take most of the memory."""
        table = self._history.db.sql(query).to_arrow_table()
        for place, (name, ids) in enumerate(self._ids.items()):
            table = table.set_column(place, name, pa.array(columns.texts_from_arrow(table[name], ids).codes))
        return table
