"""Which staged events are new, and when each counts as known."""

from nextwatch.store import clock, duck
from nextwatch.store.ingest.arrival import Arrival
from nextwatch.store.ingest.cleaning import staged_rows

_CLOCK_TOLERANCE = 5 * clock.MINUTE


def sift(db: duck.Connection, columns: list[str], stored: str, arrival: Arrival) -> str:
    """Make `dropped`, and return the query of the rows to store."""
    rows = staged_rows("events", columns)
    ahead = f"epoch_us(timestamp) > {arrival.stamp + _CLOCK_TOLERANCE}"
    watched = "to_microseconds((least(coalesce(watch_seconds, 0), 1e10) * 1e6)::BIGINT)"
    received = (
        f"coalesce(received_at, CASE WHEN event = 'watch' THEN timestamp + {watched} ELSE timestamp END)"
    )
    first, last = duck.row(
        db, "SELECT epoch_us(min(timestamp)), epoch_us(max(timestamp)) FROM staged WHERE _reason IS NULL"
    )
    # Equal content means an equal timestamp, so only an event_id can match outside the batch's span.
    within = f"timestamp BETWEEN make_timestamp({first or 0}) AND make_timestamp({last or 0})"
    if "event_id" in columns:
        within += " OR _content IS NOT NULL"
    db.execute(
        f"""CREATE TEMP TABLE dropped AS
        WITH sound AS NOT MATERIALIZED (
            SELECT _row, _identity, _content, {received} AS _received FROM {rows}
            WHERE _reason IS NULL AND NOT {ahead}
        ), firsts AS (
            SELECT _identity, arg_min((_row, _content), (_received, _row)) AS first FROM sound
            SEMI JOIN (SELECT _identity FROM staged GROUP BY ALL HAVING count(*) > 1) USING (_identity)
            GROUP BY ALL
        ), known AS (SELECT _identity, _content FROM {stored} WHERE {within})
        SELECT _row, coalesce(_reason, 'timestamp is over five minutes in the future: ' || timestamp || ' UTC') AS _reason
        FROM staged WHERE _reason IS NOT NULL OR {ahead}
        UNION ALL
        SELECT _row, CASE WHEN sound._content <> coalesce(known._content, first[2])
                          THEN 'event_id is already used by an event with other content' END
        FROM sound LEFT JOIN known USING (_identity) LEFT JOIN firsts USING (_identity)
        WHERE known._identity IS NOT NULL OR first[1] <> _row"""
    )
    outcome = arrival.known_at(f"coalesce(_given, timestamp + {watched})")
    return f"""
        SELECT * EXCLUDE (_row, _reason, _given),
               CASE WHEN event = 'impression' AND (clicked IS NOT NULL OR watch_seconds IS NOT NULL)
                    THEN {outcome} END AS _outcome_at
        FROM (SELECT * REPLACE ({arrival.known_at(received)} AS received_at), received_at AS _given
              FROM {rows} ANTI JOIN dropped USING (_row))
        ORDER BY timestamp, _identity"""
