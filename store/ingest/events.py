"""Which staged events are new, and when each counts as known."""

from nextwatch.store import clock, duck
from nextwatch.store.ingest.arrival import Arrival
from nextwatch.store.ingest.staging import staged_rows

_CLOCK_TOLERANCE = 5 * clock.MINUTE
_AHEAD = "timestamp is over five minutes in the future"
_CONFLICT = "event_id is already used by an event with other content"


def sift(db: duck.Connection, columns: list[str], stored: str | None, arrival: Arrival) -> str:
    """Make `dropped`, and return the query of the rows to store. `stored` is None if it has none of them."""
    rows = staged_rows("events", columns)
    ahead = f"timestamp > make_timestamp({arrival.stamp + _CLOCK_TOLERANCE})"
    # The bound keeps an absurd length from overflowing; the sum is past the stamp all the same.
    ended = "timestamp + to_microseconds((least(coalesce(watch_seconds, 0), 1e10) * 1e6)::BIGINT)"
    received = f"coalesce(received_at, CASE WHEN event = 'watch' THEN {ended} ELSE timestamp END)"
    db.execute(
        f"""CREATE TEMP TABLE dropped AS
            SELECT _row, coalesce(_reason, '{_AHEAD}: ' || timestamp || ' UTC') AS _reason
            FROM staged WHERE _reason IS NOT NULL OR {ahead}"""
    )
    sound = f"{rows} WHERE _reason IS NULL AND NOT {ahead}"
    repeats, first, last = duck.row(
        db, f"SELECT count(*) > count(DISTINCT _identity), min(timestamp), max(timestamp) FROM {sound}"
    )
    if first is not None and (repeats or stored):
        # Equal content means an equal timestamp, so only an event_id can match outside the batch's span.
        near = f"timestamp BETWEEN '{first}' AND '{last}'"
        if "event_id" in columns:
            near += " OR _content IS NOT NULL"
        # Of the rows with one identity, the original is the stored one, else the earliest received.
        originals = (
            f"SELECT _identity, _content, NULL AS _row FROM {stored or 'staged'} WHERE {near if stored else 'false'}"
        )
        if repeats:
            originals = f"""
                WITH old AS ({originals}) FROM old UNION ALL
                SELECT _identity, unnest(arg_min({{_content: _content, _row: _row}}, ({received}, _row)))
                FROM (FROM {sound}) ANTI JOIN old USING (_identity) GROUP BY _identity HAVING count(*) > 1"""
        db.execute(
            f"""INSERT INTO dropped
                SELECT new._row, CASE WHEN new._content <> original._content THEN '{_CONFLICT}' END
                FROM (FROM {sound}) AS new JOIN ({originals}) AS original USING (_identity)
                WHERE new._row IS DISTINCT FROM original._row"""
        )
    # Sorting comes before the absent columns are filled in, which makes it much cheaper.
    kept = staged_rows("events", columns, "(FROM staged ANTI JOIN dropped USING (_row) ORDER BY timestamp)")
    return f"""
        SELECT * EXCLUDE (_row, _reason) REPLACE ({arrival.known_at(received)} AS received_at),
               CASE WHEN event = 'impression' AND (clicked IS NOT NULL OR watch_seconds IS NOT NULL)
                    THEN {arrival.known_at(f"coalesce(kept.received_at, {ended})")} END AS _outcome_at
        FROM {kept} AS kept"""
