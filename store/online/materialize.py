"""Advancing the online state to the head of the log."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from nextwatch.store import duck
from nextwatch.store.features.definitions import Key
from nextwatch.store.features.history import PLAYBACK, History, with_columns
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.log import LIVE, Log
from nextwatch.store.online import building
from nextwatch.store.online.building import Batch, current, event_columns
from nextwatch.store.online.cells import Owned, ViewCells
from nextwatch.store.online.head import Head, change_record, term_records
from nextwatch.store.online.kv import Write
from nextwatch.store.online.memo import Memo
from nextwatch.store.online.owners import append, clear
from nextwatch.store.shards import Sharding
from nextwatch.store.tables import ID_COLUMN

_FEW_ROWS = 20_000
# An update is one transaction, which has to fit in memory. A build from nothing does not.
_MANY_ROWS, _MUCH_OF_THE_LOG = 5_000_000, 1 / 4


def commits_since(log: Log, head: Head) -> list[Any] | None:
    """None if the state must be built again: an import was undone or is much of the log, or this is another log."""
    commits = log.commits(after=head.position - 1)
    if head.position and (not commits or commits.pop(0).committed_at != head.stamp):
        return None
    if (rows := sum(commit.rows for commit in commits)) > _MANY_ROWS and rows > log.size("events") * _MUCH_OF_THE_LOG:
        return None
    return commits if all(commit.rows for commit in commits) else None


def advance(kv: Write, head: Head, memo: Memo, log: Log, commits: Sequence[Any], sharding: Sharding) -> None:
    """Build the views that are new, and give the others the commits after `head`. `memo` has the views to be."""
    position, stamp = (commits[-1].position, commits[-1].committed_at) if commits else (head.position, head.stamp)
    horizon = max([head.horizon, *(commit.last_received for commit in commits)])
    views, vocabulary = list(memo.views.values()), memo.vocabulary
    for prefix in set(head.prefixes) - {view.prefix for view in views}:
        kv.drop(prefix.encode())

    with duck.connect() as db:
        update = _Update(kv, vocabulary, History(db, log, position), horizon, sharding)
        kept = [view for view in views if view.prefix in head.prefixes]
        update.apply(kept, History(db, log, head.position), commits)
        for view in views:
            if view not in kept:
                update.load(view)

    changed = [vocabulary.encode(list(update.changed[view.prefix])) for view in views]
    new = Head(
        build=head.build,
        update=head.update + 1,
        position=position,
        stamp=stamp,
        horizon=horizon,
        catalogue=max([head.catalogue, *(commit.position for commit in commits if commit.table_name == "videos")]),
        definitions=memo.definitions.version,
        prefixes=tuple(view.prefix for view in views),
        terms=len(vocabulary),
    )
    kv.put([*term_records(vocabulary, head.terms), change_record(new.update, changed), new.record()])


class _Update:
    def __init__(self, kv: Write, vocabulary: Vocabulary, history: History, horizon: int, sharding: Sharding) -> None:
        self._sharding = sharding
        self._kv = kv
        self._vocabulary = vocabulary
        self._history = history
        self._db = history.db
        self._horizon = horizon
        self.changed: dict[str, set[str]] = defaultdict(set)

    def load(self, view: ViewCells, after: int = 0) -> None:
        """Add what the commits after `after` alone give, however many rows they have."""
        for batch in building.of_log(self._history, self._sharding, view, after, self._vocabulary, self._horizon):
            self._append(view, *batch)

    def apply(self, views: Sequence[ViewCells], before: History, commits: Sequence[Any]) -> None:
        """Apply the commits that the log has gained since `before`."""
        tables = {commit.table_name for commit in commits}
        over_events = []
        for view in views:
            table = view.view.table
            if table == "events" and tables & {table, *(key.table for key in view.view.keys)}:
                over_events.append(view)
            elif table in tables:
                self.add(view, view.select(self._history.rows(view.view, after=before.position)))
        if over_events:
            self._apply_events(over_events, before, commits)

    def _apply_events(self, views: Sequence[ViewCells], before: History, commits: Sequence[Any]) -> None:
        history, few = self._history, sum(commit.rows for commit in commits) <= _FEW_ROWS
        columns = [column for view in views for column in view.view.columns]
        keys = [key for view in views for key in view.view.keys]
        stored = history.scan("events", columns, after=before.position)
        revised = self._revised(before, stored, keys, commits)
        if revised and self._keep("old", with_columns(revised, "events", columns)):
            self._keep("was", current(before.events("(FROM old)", keys, few=few)))
            self._keep("now", current(history.events(f"(FROM old UNION ALL BY NAME FROM {stored})", keys, few=few)))
            for view in views:
                self._revise(view, view.select("was"), view.select("now"))
        elif few:
            self._add_together(views, current(history.events(stored, keys, few=True)))
        else:
            for view in views:
                self.load(view, before.position)

    def _revised(self, before: History, new: str, keys: Sequence[Key], commits: Sequence[Any]) -> str | None:
        """The old events that new rows may revise: a progress report its playback, a catalogue row their channel."""
        causes = []
        for table in {key.table for key in keys if key.table}:
            if origins := {commit.origin for commit in commits if commit.table_name == table}:
                # A live edit holds only from its commit, unless it is the first row of its id.
                rows = self._history.scan(table, after=before.position)
                reaching_back = f"{rows} WHERE received_at IS NULL" if origins == {LIVE} else rows
                causes.append(f"{ID_COLUMN[table]} IN (SELECT {ID_COLUMN[table]} FROM {reaching_back})")
        old = before.scan("events") if causes else None
        if self._history.has_playbacks(new):
            causes.append(f"({PLAYBACK}) IN (SELECT {PLAYBACK} FROM {new} WHERE playback_id IS NOT NULL)")
            old = old or before.log.scan_like(self._db, before.position, "playback_id", new)
        return old and f"(FROM {old} WHERE {' OR '.join(causes)})"

    def _add_together(self, views: Sequence[ViewCells], rows: str) -> None:
        """As `add` for each view, in one query: for a few rows, planning a query takes longer than running it."""
        fields = (", ".join(f"{name}: {sql}" for name, sql in view.expressions.items()) for view in views)
        structs = [
            f"CASE WHEN {view.counts} THEN {{{own}, _happened: _happened, _tie: _tie}} END"
            for view, own in zip(views, fields, strict=True)
        ]
        result = duck.table(self._db, f"SELECT {', '.join(structs)} FROM {rows}")
        for view, column in zip(views, result.columns, strict=True):
            if len(counted := column.drop_null()):
                order = [(name, "ascending") for name in event_columns(view)]
                selected = pa.Table.from_struct_array(counted).sort_by(order)
                self._append(view, *view.from_events(selected, self._vocabulary, self._horizon))

    def _revise(self, view: ViewCells, was: str, now: str) -> None:
        """A total can take a value back. Any other fold that loses one is rebuilt for that owner."""
        self.add(view, _difference(view, now, was))
        stale: set[str] = set()
        for owners, (owner, cells) in self._batches(view, _difference(view, was, now)):
            stale.update(owners[number] for number in np.unique(owner[~view.is_total[cells["slot"]]]))
            cells["value"] *= -1
            self._append(view, owners, (owner, cells))
        if stale:
            clear(self._kv, view, list(stale))
            self._db.register("stale", pa.table({"key0": list(stale)}))
            everything = view.select(current(self._history.rows(view.view)))
            self.add(view, f"FROM ({everything}) SEMI JOIN stale USING (key0)")

    def add(self, view: ViewCells, selected: str) -> None:
        for owners, owned in self._batches(view, selected):
            self._append(view, owners, owned)

    def _batches(self, view: ViewCells, selected: str) -> Iterator[Batch]:
        return building.of_query(self._db, view, selected, self._vocabulary, self._horizon)

    def _append(self, view: ViewCells, owners: list[str], owned: Owned) -> None:
        if view.is_shared:
            self._vocabulary.add(owners)
            self.changed[view.prefix].update(owners)
        append(self._kv, view, owners, owned, self._horizon)

    def _keep(self, table: str, rows: str) -> int:
        """Store rows as a temporary table, and count them."""
        return int(duck.row(self._db, f"CREATE TEMP TABLE {table} AS FROM {rows}")[0])


def _difference(view: ViewCells, these: str, those: str) -> str:
    """The values in one result of `select` that another does not have for the same event."""
    event = ", ".join(event_columns(view))
    names = [f"value{number}" for number in range(len(view.features))]
    differs = [f"these.{name} IS DISTINCT FROM those.{name}" for name in names]
    values = [f"CASE WHEN {test} THEN these.{name} END AS {name}" for name, test in zip(names, differs, strict=True)]
    return (
        f"SELECT {event}, {', '.join(values)} FROM ({these}) these "
        f"LEFT JOIN ({those}) those USING ({event}) WHERE {' OR '.join(differs)}"
    )
