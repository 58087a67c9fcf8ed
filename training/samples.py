"""Rows to learn from, read from the log: watches for the retriever, and labelled impressions for the ranker."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import duck
from nextwatch.store.clock import BEGINNING, SECOND
from nextwatch.store.features import columns, history
from nextwatch.store.features.columns import REQUEST_TIME, Columns, DType
from nextwatch.store.features.history import History
from nextwatch.store.features.vocabulary import Texts, Vocabulary

SECONDS, CLICKED, RECEIVED, WEIGHT = "_seconds", "_clicked", "_received", "_weight"

NO_WATCHES = (
    "Import some. If yours have another name, add `--map event:watch=NAME`. If you log only clicks, "
    'give the events source in feature_repo/features.py watch_event="click".'
)


@dataclass(frozen=True)
class Samples:
    """Rows in time order: `user_id`, `video_id`, `event_timestamp`, and whatever has been added."""

    columns: Columns

    def __len__(self) -> int:
        return len(self.columns[REQUEST_TIME])

    def __getitem__(self, rows: Any) -> "Samples":
        return Samples({name: column[rows] for name, column in self.columns.items()})

    def __or__(self, more: Columns) -> "Samples":
        return Samples(self.columns | {name: columns.broadcast(c, len(self)) for name, c in more.items()})

    def numbers(self, name: str) -> NDArray[Any]:
        return np.asarray(self.columns[name])

    def texts(self, name: str) -> Texts:
        texts = self.columns[name]
        assert isinstance(texts, Texts)
        return texts

    @property
    def times(self) -> NDArray[np.int64]:
        return self.numbers(REQUEST_TIME).view(np.int64)

    def between(self, start: int, stop: int) -> "Samples":
        return self[slice(*self.times.searchsorted([start, stop]))]

    def at_most(self, rows: int, seed: int) -> "Samples":
        if len(self) <= rows:
            return self
        return self[np.sort(np.random.default_rng(seed).choice(len(self), rows, replace=False))]


class SampleSource:
    """The log as it was known just before `until`. Samples carry the `context` columns of their events."""

    def __init__(self, past: History, until: int, context: dict[str, DType]) -> None:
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
        return self._read(watches, {SECONDS: "watch_seconds", RECEIVED: "_received"})

    def impressions(self, attribution_seconds: int) -> Samples:
        """With all the watch time that followed from each (missing if unknown), and whether it was taken."""
        labelled = f"""
            FROM (FROM {self._events} WHERE event = 'impression') LEFT JOIN (
                SELECT impression AS _identity, sum(watch_seconds::DECIMAL(38, 6))::DOUBLE AS _seconds,
                       bool_or(event = 'watch') AS _watched
                FROM {self.outcomes(attribution_seconds)} GROUP BY ALL) USING (_identity)
            WHERE coalesce(epoch_us(_outcome_at) < {self._until}, true)"""
        clicked = "coalesce(clicked, _watched IS NOT NULL)"
        return self._read(labelled, {SECONDS: "CASE WHEN _watched THEN _seconds ELSE 0 END", CLICKED: clicked})

    def outcomes(self, attribution_seconds: int) -> str:
        """A subquery of the clicks and watches, each with the identity of its `impression`, or NULL.

        An impression that carries its outcome has that. A separate click or watch goes to the
        impression of its request, or else to the last one of its video, if that was recent.
        """
        return f"""(
            WITH open AS MATERIALIZED (FROM {self._events} WHERE event = 'impression' AND _outcome_at IS NULL),
            outcomes AS MATERIALIZED (FROM {self._events} WHERE event IN ('click', 'watch'))
            SELECT o.user_id, o.video_id, o._happened, o.event, o.watch_seconds, CASE
                WHEN o._outcome_at IS NOT NULL THEN o._identity
                WHEN same.identity IS NOT NULL THEN same.identity
                WHEN o._happened - last._happened <= {attribution_seconds * SECOND}
                     AND (o.request_id IS NULL OR last.request_id IS NULL) THEN last._identity END AS impression
            FROM outcomes o
            LEFT JOIN (SELECT request_id, user_id, video_id, arg_min(_identity, (_happened, _tie)) AS identity
                       FROM open WHERE request_id IS NOT NULL GROUP BY ALL) same
                USING (request_id, user_id, video_id)
            ASOF LEFT JOIN (SELECT user_id, video_id, _happened, arg_min(_identity, _tie) AS _identity,
                                   arg_min_null(request_id, _tie) AS request_id FROM open GROUP BY ALL) last
                ON o.user_id = last.user_id AND o.video_id = last.video_id AND o._happened >= last._happened)"""

    def videos(self) -> list[tuple[str, int]]:
        """Every video, and since when it exists: its first event, its publication, or else the beginning."""
        query = f"""
            SELECT video_id, min(since) FROM (
                SELECT video_id, coalesce(epoch_us(min(published_at)), {BEGINNING}) AS since
                FROM {self._history.scan("videos")} GROUP BY video_id
                UNION ALL SELECT video_id, _began FROM {self._events} WHERE video_id IS NOT NULL)
            GROUP BY video_id ORDER BY video_id"""
        return self._history.db.execute(query).fetchall()

    def _read(self, rows: str, numbers: dict[str, str]) -> Samples:
        context = [f"{history.value('events', n, dtype)} AS {duck.name(n)}" for n, dtype in self._context.items()]
        selected = [*self._ids, "_began", *context, *(f"{sql} AS {name}" for name, sql in numbers.items())]
        query = f"SELECT {', '.join(selected)} FROM ({rows}) ORDER BY _began, _tie"
        table = self._history.db.sql(query).to_arrow_table()
        return Samples(
            {name: columns.texts_from_arrow(table[name], ids) for name, ids in self._ids.items()}
            | {REQUEST_TIME: columns.from_arrow(table["_began"], "time")}
            | {name: columns.from_values(name, table[name], dtype) for name, dtype in self._context.items()}
            | {name: table[name].to_numpy() for name in numbers}
        )
