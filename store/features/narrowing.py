"""The part of the log that a small join reads: its keys' rows, from its windows' start to its last request."""

import uuid
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from nextwatch.store import duck
from nextwatch.store.clock import BEGINNING, NEVER
from nextwatch.store.features import history
from nextwatch.store.features.definitions import Key, StoredView
from nextwatch.store.features.folds import Ints
from nextwatch.store.features.history import History
from nextwatch.store.features.layout import Layout
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.tables import ID_COLUMN, Table

# Copying more of the log than this costs more than it spares the queries that follow.
_MOST_SHARE = 1 / 3
_SAMPLED_ROWS = 50_000


class Narrowing:
    """For one set of rows and the `layouts` read for them. Views with the same first key share one scan of the log."""

    def __init__(self, whole: History, layouts: Sequence[Layout]) -> None:
        self._whole = whole
        self._layouts = layouts
        self._made: dict[Key, tuple[Texts, History]] = {}

    def history(self, view: StoredView, owners: Texts, at: Ints) -> History:
        """It is right for the view only under these first keys, and at these times."""
        whole, key = self._whole, view.keys[0]
        if not whole.is_far_larger(view.table, max(len(owners), len(at))) or not len(at):
            return whole
        if view.table == "events":
            if key not in self._made or self._made[key][0] is not owners:
                self._made[key] = owners, self._of_events(key, owners, at)
            return self._made[key][1]
        if key.name != ID_COLUMN.get(view.table):
            return whole
        return _Part(whole, {view.table: self._catalogue(view.table, self._listed(owners))})

    def _of_events(self, key: Key, owners: Texts, at: Ints) -> History:
        whole, db = self._whole, self._whole.db
        layouts = [own for own in self._layouts if (own.view.table, own.view.keys[0]) == ("events", key)]
        columns = [column for layout in layouts for column in layout.view.columns]
        stored = whole.scan("events", columns)
        timely = f"(FROM {stored} WHERE {_can_count(layouts, at, whole.has_playbacks(stored))})"
        if theirs := self._is_theirs(key, owners):
            sample = f"SELECT coalesce(count_if({theirs}) / count(*), 0) FROM (FROM {timely} LIMIT {_SAMPLED_ROWS})"
            if duck.row(db, sample)[0] < _MOST_SHARE:
                name, most = f"narrowed_{uuid.uuid4().hex}", int(whole.size("events") * _MOST_SHARE) + 1
                read = ", ".join(dict.fromkeys(map(history.stored_name, [*history.EVENT_INPUTS, *columns])))
                # The limit is for a log whose first rows are not like the rest.
                copy = f"CREATE TEMP TABLE {name} AS SELECT {read} FROM {timely} WHERE {theirs} LIMIT {most}"
                if (count := duck.row(db, copy)[0]) < most:
                    known = {own: self._catalogue(own, f"(SELECT {ID_COLUMN[own]} FROM {name})") for own in ID_COLUMN}
                    return _Part(whole, {"events": name, **known}, count)
                db.execute(f"DROP TABLE {name}")
        return _Part(whole, {"events": timely})

    def _is_theirs(self, key: Key, owners: Texts) -> str | None:
        """SQL that holds for at least the owners' events. Only an id is the same in all reports of a playback."""
        if key.table:
            column, known = ID_COLUMN[key.table], self._whole.scan(key.table, [key.name])
            value = history.value(key.table, key.name, "text")
            return f"{column} IN (SELECT {column} FROM {known} WHERE {value} IN {self._listed(owners)})"
        return f"{key.name} IN {self._listed(owners)}" if key.name in ID_COLUMN.values() else None

    def _catalogue(self, table: Table, ids: str) -> str:
        return f"(FROM {self._whole.scan(table)} WHERE {ID_COLUMN[table]} IN {ids})"

    def _listed(self, owners: Texts) -> str:
        """A table, since a sharded join hands its tasks the connection's tables but not what is only registered."""
        db, name = self._whole.db, f"owners_{uuid.uuid4().hex}"
        terms = owners.vocabulary.decode(np.unique(owners.codes))
        db.register("owners", pa.table({"owner": pa.array(terms, pa.string())}))
        db.execute(f"CREATE TEMP TABLE {name} AS FROM owners")
        return f"(FROM {name})"


class _Part(History):
    """History made from other `rows` in the place of some tables. `events` is their number, if that is known."""

    def __init__(self, whole: History, rows: Mapping[Table, str], events: int | None = None) -> None:
        super().__init__(whole.db, whole.log, whole.position)
        self._rows, self._events = rows, events

    def scan(self, table: Table, columns: Iterable[str] = (), after: int = 0) -> str:
        assert not after
        if table not in self._rows:
            return super().scan(table, columns)
        return history.with_columns(self._rows[table], table, columns)

    def size(self, table: Table) -> int:
        return self._events if table == "events" and self._events is not None else super().size(table)


def _can_count(layouts: Sequence[Layout], at: Ints, has_playbacks: bool) -> str:
    """SQL for whether a stored event can count at any of the times. A scan then skips row groups of other times."""
    first, last = np.clip([at.min(), at.max()], BEGINNING, NEVER).tolist()
    windows = [slot.window for layout in layouts for slot in layout.slots]
    timely = f"received_at < make_timestamp({last})"
    if all(windows):
        timely += f" AND timestamp >= make_timestamp({min(window.oldest(first) for window in windows if window)})"
    # A progress report counts from its playback's start, and holds the longest time yet.
    return f"({timely}) OR playback_id IS NOT NULL" if has_playbacks else timely
