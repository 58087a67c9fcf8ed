"""Which rows of an import a later write has repeated.

A repeat is not stored. So that undoing the import does not take away what the later write was told is safe, a
small file beside the log names the rows: events by their place in the import, and videos and users by their
`_sequence`, with the columns that were repeated.
"""

from collections.abc import Collection
from pathlib import Path

from nextwatch.store import duck, files
from nextwatch.store.log.pieces import read_segments, write_segment
from nextwatch.store.tables import BOOKKEEPING, ID_COLUMN, Table


class Repeats:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def note(self, db: duck.Connection, table: Table, segment: Path, rows: str, by: int, unless: int | None) -> None:
        """Note which rows of an import's file these `rows` repeat, `unless` they are just that many.

        `by` is the import that has them, or 0 for a write that cannot be undone.
        """
        old = _numbered(table, segment)
        if table == "events":
            found = f"SELECT _number FROM {old} SEMI JOIN {rows} USING (_identity)"
        else:
            shared = set(_values(db, table, old)).intersection(_values(db, table, rows))
            same = [f"if(old.{duck.name(c)} = new.{duck.name(c)}, {duck.text(c)}, NULL)" for c in sorted(shared)]
            found = f"""SELECT DISTINCT _number, list_filter([{", ".join(same)}]::VARCHAR[], lambda c: c IS NOT NULL)
                        AS _columns FROM {old} old JOIN {rows} new USING ({ID_COLUMN[table]})"""
        (count,) = duck.row(db, f"CREATE OR REPLACE TEMP TABLE repeated AS {found}")
        # One file for all live writes, since a client may well send its user's profile at every visit.
        path = self._folder / segment.stem / f"{by}.parquet"
        known = read_segments(path) if path.exists() else "(FROM repeated LIMIT 0)"
        if count != unless and db.execute(f"FROM repeated EXCEPT FROM {known} LIMIT 1").fetchall():
            with files.atomic(path) as draft:
                write_segment(db, f"FROM repeated UNION FROM {known} ORDER BY _number", draft)

    def rows(self, db: duck.Connection, table: Table, segment: Path, undone: Collection[int]) -> str | None:
        """A query, without `_position`, of what writes that still stand have repeated of an import."""
        notes = [p for p in self._folder.glob(f"{segment.stem}/*.parquet") if int(p.stem) not in undone]
        if not notes:
            return None
        old, noted = _numbered(table, segment), read_segments(*notes)
        if table == "events":
            return f"SELECT * EXCLUDE (_number, _position) FROM {old} SEMI JOIN {noted} USING (_number)"
        kept = ", ".join(
            f"if(contains(_columns, {duck.text(column)}), {duck.name(column)}, NULL) AS {duck.name(column)}"
            for column in _values(db, table, old)
        )
        return f"""SELECT {ID_COLUMN[table]}, {kept}, received_at, _sequence FROM {old} JOIN (
                   SELECT _number, flatten(list(_columns)) AS _columns FROM {noted} GROUP BY ALL) USING (_number)"""


def _numbered(table: Table, segment: Path) -> str:
    """An erasure keeps every event in its place, but deletes rows of users."""
    number = "row_number() OVER ()" if table == "events" else "_sequence"
    return f"(SELECT *, {number} AS _number FROM {read_segments(segment)})"


def _values(db: duck.Connection, table: Table, rows: str) -> list[str]:
    own = {*BOOKKEEPING[table], ID_COLUMN[table], "received_at", "_number"}
    return [column for column in db.sql(f"FROM {rows}").columns if column not in own]
