"""Which row each click, watch, like, dislike and conversion belongs to, in SQL."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from nextwatch.store import duck
from nextwatch.store.clock import DAY, NEVER
from nextwatch.store.features import history

# The `source` of what the feature log holds.
OURS = "nextwatch"

_KEYS = "user_id, video_id, _identity, _happened, _began, _tie"


@dataclass(frozen=True)
class Attribution:
    """For `events`, a subquery of history. Times are in microseconds."""

    events: str
    window: int
    until: int = NEVER
    # Whether to look for served rows: among the events, and in `logged`, a table from `served.scan`.
    has_served: bool = False
    logged: str | None = None
    # A row is `_own` if one of these is its source or its policy.
    own: Sequence[str] = ()
    context: Iterable[str] = ()

    @property
    def outcomes(self) -> str:
        """A subquery of the clicks and watches, each with the identity of its `impression`, or NULL."""
        return f"(WITH {self.tables} SELECT * RENAME (_row AS impression) FROM outcomes)"

    @property
    def tables(self) -> str:
        """For a WITH clause.

        - `shown`: each impression (`_seen`), and each row that was served and has no impression.
        - `outcomes`: each click and watch, with the identity of its `_row` or NULL.
        - `labelled`: `shown` with `_seconds` and `_clicked`, less the rows whose outcome was not known yet.
        """
        # With no request id, a row that was seen comes before a later one that was only served.
        tiers = [("_seen", self.window), *([("NOT _seen", self.window)] if self.has_served else [])]
        taken = f"""SELECT {_KEYS}, _received, _superseded, request_id, event, watch_seconds
                    FROM {self.events} WHERE event IN ('click', 'watch')"""
        return f"""
            {self._shown},
            open AS MATERIALIZED (SELECT {_KEYS}, request_id, _seen FROM shown WHERE _outcome_at IS NULL),
            outcomes AS (
                SELECT *, _identity AS _row FROM ({taken} AND _outcome_at IS NOT NULL)
                UNION ALL {_attributed(f"({taken} AND _outcome_at IS NULL)", "open", tiers)}),
            labelled AS (
                SELECT shown.*, CASE WHEN _watched THEN _total ELSE 0 END AS _seconds,
                       coalesce(clicked, _watched IS NOT NULL) AS _clicked
                FROM shown LEFT JOIN (
                    SELECT _row, sum(watch_seconds::DECIMAL(38, 6))::DOUBLE AS _total,
                           bool_or(event = 'watch') AS _watched
                    FROM outcomes GROUP BY ALL) ON _row = _identity
                WHERE coalesce(epoch_us(_outcome_at) < {self.until}, true))"""

    def with_further(self, kinds: Sequence[str], window: int, flags: Mapping[str, str]) -> str:
        """A query of `labelled`, with `_KIND_days` until the first such event was known, or NULL, and `_engaged`.

        With no request id, such an event goes to the last click within `window`, else to a recent row.

        flags: For some kinds, a column of the `context` that is true on the row itself. That was known at once.
        """
        days = {kind: [f"_first_{kind}"] for kind in kinds}
        for kind, column in flags.items():
            days.setdefault(kind, []).insert(
                0, f"CASE WHEN {history.value('events', column, 'float64')} > 0 THEN 0 END"
            )
        added = [f"coalesce({', '.join(own)})::FLOAT AS _{kind}_days" for kind, own in days.items()]
        engaged = " OR ".join(["_clicked", "_seconds > 0", *(f"_{kind}_days IS NOT NULL" for kind in days)])
        rows = "labelled"
        if kinds:
            events = f"""(SELECT {_KEYS}, request_id, event, _received
                          FROM {self.events} WHERE event IN ({", ".join(map(duck.text, kinds))}))"""
            # A row and its outcome that were imported together are received together, however far apart they were.
            delay = f"greatest(o._happened - r._happened, o._received - r._received, 0) / {DAY}"
            firsts = (f"min({delay}) FILTER (o.event = '{kind}') AS _first_{kind}" for kind in kinds)
            rows = f"""(
                FROM labelled LEFT JOIN (
                    SELECT r._identity, {", ".join(firsts)}
                    FROM ({_attributed(events, "labelled", [("_clicked", window), ("true", self.window)])}) o
                    JOIN labelled r ON r._identity = o._row GROUP BY ALL) USING (_identity))"""
        return (
            f"WITH {self.tables} SELECT {', '.join(['*', *added])}, coalesce({engaged}, false) AS _engaged FROM {rows}"
        )

    @property
    def _shown(self) -> str:
        """An impression is the outcome of what was served, and takes from that what it lacks itself."""
        described = list(dict.fromkeys(map(history.stored_name, ("request_id", "position", "surface", *self.context))))
        names = f"[{', '.join(map(duck.text, self.own))}]::VARCHAR[]"
        own = f"coalesce(list_contains({names}, source) OR list_contains({names}, policy), false) AS _own"
        kept = f"{_KEYS}, _received, _outcome_at, clicked, {own}, event = 'impression' AS _seen, {', '.join(described)}"
        if not self.has_served:
            return f"shown AS NOT MATERIALIZED (SELECT {kept} FROM {self.events} WHERE event = 'impression')"
        rows = f"FROM {self.events} WHERE event IN ('impression', 'served')"
        if self.logged:
            rows += f"""
                UNION ALL BY NAME
                SELECT logged.*, 'served' AS event, '{OURS}' AS source, epoch_us(timestamp) AS _happened,
                       _happened AS _began, _happened AS _received,
                       md5(concat_ws('/', request_id, position))::UUID AS _identity,
                       (md5_number(concat_ws('/', request_id, position)) >> 66)::BIGINT AS _tie
                FROM {self.logged} logged WHERE user_id IS NOT NULL AND epoch_us(timestamp) < {self.until}"""
        inherited = ", ".join(f"coalesce(i.{name}, s.{name}) AS {name}" for name in described)
        return f"""
            reported AS MATERIALIZED (SELECT {kept} FROM ({rows})),
            served AS MATERIALIZED (
                SELECT * REPLACE (bool_or(_own) OVER copies AS _own) FROM reported WHERE NOT _seen
                WINDOW copies AS (PARTITION BY user_id, video_id, coalesce(request_id, _identity::VARCHAR))
                QUALIFY row_number() OVER (copies ORDER BY _happened, _tie) = 1),
            seen AS MATERIALIZED ({_attributed("(FROM reported WHERE _seen)", "served", [("true", self.window)])}),
            shown AS MATERIALIZED (
                SELECT i.* EXCLUDE (_row) REPLACE ({inherited}, i._own OR coalesce(s._own, false) AS _own),
                       s._identity IS NOT NULL AS _served
                FROM seen i LEFT JOIN served s ON s._identity = i._row
                UNION ALL BY NAME SELECT *, true AS _served FROM served ANTI JOIN seen ON seen._row = served._identity)
            """


def _attributed(events: str, rows: str, tiers: Sequence[tuple[str, int]]) -> str:
    """A query of `events`, each with the identity of its `_row` or NULL.

    That is the row of its request, user and video. Failing that, it is the last row of its user and video that meets
    a tier's condition within that tier's time, unless the two name different requests.
    """
    cases, joins = "", ""
    for number, (condition, window) in enumerate(tiers):
        last = f"last{number}"
        cases += f"""
            WHEN o._happened - {last}._happened <= {window} AND (o.request_id IS NULL OR {last}.request_id IS NULL)
            THEN {last}._identity"""
        joins += f"""
            ASOF LEFT JOIN (SELECT user_id, video_id, _happened, arg_min(_identity, _tie) AS _identity,
                                   arg_min_null(request_id, _tie) AS request_id
                            FROM {rows} WHERE {condition} GROUP BY ALL) {last}
                ON o.user_id = {last}.user_id AND o.video_id = {last}.video_id AND o._happened >= {last}._happened"""
    return f"""
        SELECT o.*, CASE WHEN same.identity IS NOT NULL THEN same.identity {cases} END AS _row
        FROM {events} o
        LEFT JOIN (SELECT request_id, user_id, video_id, arg_min(_identity, (_happened, _tie)) AS identity
                   FROM {rows} WHERE request_id IS NOT NULL GROUP BY ALL) same
            ON o.request_id = same.request_id AND o.user_id = same.user_id AND o.video_id = same.video_id {joins}"""
