"""The latest impressions in the log, each with what has come of it so far."""

from collections.abc import Mapping

import pyarrow as pa

from nextwatch.serving.bayes.settings import BayesSettings
from nextwatch.serving.bayes.solver import EPOCH_ENDS
from nextwatch.store import clock, duck
from nextwatch.store.attribution import Attribution
from nextwatch.store.clock import NEVER
from nextwatch.store.features import columns, history
from nextwatch.store.features.columns import DType
from nextwatch.store.features.history import History
from nextwatch.store.log import Log

# So that no one user can say much: their latest impressions count, and of those the first few of each video.
PER_USER, PER_PAIR = 100, 5

# Before the name of each column of the request's context.
CONTEXT = "context."

_READ = (
    *("user_id", "video_id", "timestamp", "event", "clicked", "watch_seconds", "request_id", "position", "surface"),
    *("source", "policy", "playback_id", "received_at", "_outcome_at"),
)
_SECONDS = "if(watch_seconds > 1e7, 1e7, watch_seconds)"
# Outcomes, with the seconds that each adds to its playback, and from when a delivery of events would have had it.
# Where events come in batches, that is earlier than it was received.
_TIMED = f"""(
    SELECT *, {_SECONDS} - lag({_SECONDS}, 1, 0) OVER (PARTITION BY _tie ORDER BY _received, watch_seconds) AS gain,
           greatest(delivery_before, least(_received, _happened + coalesce({_SECONDS}, 0) * {clock.SECOND})) AS ready
    FROM outcomes LEFT JOIN (
        SELECT _received, lag(_received) OVER (ORDER BY _received) AS delivery_before
        FROM (SELECT DISTINCT epoch_us(coalesce(_outcome_at, received_at)) AS _received FROM recent)
    ) USING (_received))"""


class Feedback:
    """It keeps the events that still count in memory, and so reads each commit once.

    Labels are made anew from those each time, as training makes them. So a late, repeated or revised event needs no
    care of its own.
    """

    def __init__(self, log: Log, settings: BayesSettings, context: Mapping[str, DType], attribution: int) -> None:
        """attribution: A watch with no request id belongs to an impression at most this much before it."""
        self.position = 0
        self._log, self._context, self._attribution = log, context, attribution
        self._half_life, self._most = settings.half_life_hours * clock.HOUR, settings.max_impressions
        self._events: pa.Table | None = None

    def read(self, position: int, now: int, *, in_seconds: bool) -> pa.Table:
        """A row an impression, by `key`, from the log up to a position that is no earlier than the last call's.

        It has `user_id`, `video_id`, `request_id`, `position` and the context; hashes of the `user` and the `pair`;
        when it `began`, how long it has `waited` for outcomes, and whether it `is_final`; the `amount` that it has
        earned, in seconds or clicks, with its mean `delay`; and whether it `counts`, as a repeat may not.
        """
        with duck.connect(one_thread=True) as db:
            past = History(db, self._log, position)
            self._events, self.position = duck.table(db, self._kept(past, now)), position
            db.register("kept", self._events)
            db.execute("CREATE TEMP TABLE recent AS SELECT * REPLACE (_identity::UUID AS _identity) FROM kept")
            return duck.table(db, self._labelled(past.events("recent"), in_seconds))

    def _kept(self, past: History, now: int) -> str:
        """Past the limit it samples pairs of user and video, so that impressions keep their outcomes.

        An event's chance of staying then halves with each half of a half-life, whatever came of it.
        """
        names = ", ".join(dict.fromkeys(map(history.stored_name, (*_READ, *self._context))))
        oldest = now - int(EPOCH_ENDS[-1] * self._half_life)
        wanted = f"""timestamp > make_timestamp({oldest}) AND event IN ('impression', 'click', 'watch')
                     AND user_id IS NOT NULL AND video_id IS NOT NULL"""
        rows = f"""SELECT {names}, _identity::VARCHAR AS _identity, epoch_us(least(timestamp, received_at))
                          - {self._half_life / 2} * log2(((hash(user_id, video_id) >> 11) + 1) / 2 ** 53) AS _priority
                   FROM {past.scan("events", self._context, after=self.position)} WHERE {wanted}"""
        if self._events is not None:
            past.db.register("earlier", self._events)
            rows += f" UNION ALL BY NAME FROM earlier WHERE {wanted}"
        return f"""
            WITH events AS MATERIALIZED ({rows}), shown AS MATERIALIZED (
                FROM events WHERE event = 'impression'
                QUALIFY row_number() OVER (PARTITION BY user_id ORDER BY timestamp DESC, _identity) <= {PER_USER}
                ORDER BY _priority DESC, _identity LIMIT {self._most})
            FROM shown UNION ALL FROM events WHERE event <> 'impression'
                AND _priority >= (SELECT if(count(*) = {self._most}, min(_priority), 0) FROM shown)"""

    def _labelled(self, events: str, in_seconds: bool) -> str:
        earned = f"sum({_SECONDS}) FILTER (_superseded = {NEVER}) AS earned, bool_or(event = 'watch') AS has_watch"
        amount = "if(has_watch, earned, 0)" if in_seconds else "coalesce(clicked, has_watch IS NOT NULL)::DOUBLE"
        heard = "sum(gain * ready) / sum(gain)" if in_seconds else "min(ready)"
        context, needed = "", ["amount"]
        for name, dtype in self._context.items():
            context += f"{history.value('events', name, dtype)} AS {duck.name(CONTEXT + name)}, "
            needed += [] if columns.can_be_missing(dtype) else [duck.name(CONTEXT + name)]
        return f"""
            WITH {Attribution(events, self._attribution, context=self._context).tables}
            FROM (
                SELECT (_identity::UHUGEINT >> 64)::UBIGINT AS key, user_id, video_id, request_id, {context}
                       coalesce(position, 0) AS position, hash(user_id) AS "user", hash(user_id, video_id) AS pair,
                       _began AS began, (SELECT epoch_us(max(received_at)) FROM recent) - _began AS waited,
                       _outcome_at IS NOT NULL AS is_final, {amount} AS amount, heard - _began AS delay,
                       row_number() OVER (PARTITION BY user_id, video_id ORDER BY _began, _tie) <= {PER_PAIR} AS counts
                FROM shown LEFT JOIN (SELECT _row, {earned}, {heard} AS heard FROM {_TIMED} GROUP BY _row)
                    ON _row = _identity)
            WHERE {" AND ".join(f"{name} IS NOT NULL" for name in needed)} ORDER BY key"""
