"""Which staged video and user rows change something, and from when."""

from nextwatch.store import clock, duck
from nextwatch.store.ingest.arrival import Arrival
from nextwatch.store.ingest.staging import staged_rows
from nextwatch.store.tables import ID_COLUMN, Table


def sift(db: duck.Connection, table: Table, columns: list[str], stored: str, arrival: Arrival) -> str:
    """Make `dropped`, and return the query of the rows to store.

    An id's rows that take effect at one time are judged together: if they leave it as it was, all are
    duplicates. That is what lets a file that changes an id twice be imported again. The only row of a new id
    is compared with nothing, which spares a first import most of the work.
    """
    key = ID_COLUMN[table]
    values = [duck.name(column) for column in columns if column != "received_at"]
    same = " AND ".join(f"old.{value} IS NOT DISTINCT FROM new.{value}" for value in values)
    # The union gives the stored rows any column that is new in this batch.
    old = f"(FROM {stored} SEMI JOIN staged USING ({key}) UNION ALL BY NAME FROM staged WHERE false)"
    db.execute(
        f"""CREATE TEMP TABLE timed AS
        WITH old AS {old}, new AS (
            SELECT *, received_at IS NULL AND _row = min(_row) OVER (PARTITION BY {key}) AS _opens,
                   count(received_at) OVER (PARTITION BY {key}) > 0 AS _has_history,
                   count(*) OVER (PARTITION BY {key}) = 1 AS _is_single
            FROM {staged_rows(table, columns)} WHERE _reason IS NULL)
        SELECT * EXCLUDE (_opens, _has_history, _is_single, _reason) REPLACE (
                   CASE WHEN _opens AND {key} NOT IN (SELECT {key} FROM old) THEN NULL
                        -- A history that is imported again starts with the row that opened it.
                        WHEN _opens AND _has_history
                             AND EXISTS (FROM old WHERE old.received_at IS NULL AND {same}) THEN NULL
                        ELSE {arrival.known_at("new.received_at")} END AS received_at),
               _is_single AND {key} NOT IN (SELECT {key} FROM old) AS _stands_alone,
               row_number() OVER (ORDER BY new.received_at NULLS LAST, _row) AS _sequence
        FROM new"""
    )
    each_value = f"""
        {key} AS id, coalesce(epoch_us(received_at), {clock.BEGINNING}) AS since, _sequence,
        unnest(range({len(values)})) AS field,
        unnest([{", ".join(f"{value}::VARCHAR" for value in values)}]) AS value"""
    # A dated row is compared with rows of its own date only. It may repeat an earlier one and still
    # matter, once a row dated between the two is imported.
    db.execute(
        f"""CREATE TEMP TABLE dropped AS
        WITH steps AS (
            SELECT *, CASE WHEN since IN ({arrival.stamp}, lag(since) OVER past)
                           THEN lag(value) OVER past END AS was
            FROM (SELECT NULL AS _row, _position, {each_value} FROM {old}
                  UNION ALL SELECT _row, NULL, {each_value} FROM timed WHERE NOT _stands_alone)
            WHERE value IS NOT NULL
            WINDOW past AS (PARTITION BY id, field ORDER BY since, _position NULLS LAST, _sequence)
            QUALIFY _row IS NOT NULL AND was IS DISTINCT FROM value
        ), changes AS (
            SELECT id, since FROM steps GROUP BY id, since, field
            HAVING arg_min_null(was, _sequence) IS DISTINCT FROM arg_max(value, _sequence))
        SELECT _row, _reason FROM staged
        ANTI JOIN (SELECT _row FROM timed WHERE _stands_alone) USING (_row)
        ANTI JOIN (FROM steps SEMI JOIN changes USING (id, since)) USING (_row)"""
    )
    return f"SELECT * EXCLUDE (_row, _stands_alone) FROM timed ANTI JOIN dropped USING (_row) ORDER BY {key}, _sequence"
