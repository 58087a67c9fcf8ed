"""Keeping the catalogue level with the log."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import duck
from nextwatch.store.catalogue.columns import BATCH_ROWS, Lists, Rows, Values, empty
from nextwatch.store.features import history
from nextwatch.store.features.columns import DType
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.log import LIVE, Log

_ALWAYS: list[tuple[str, DType]] = [
    ("channel_id", "text"),
    ("language", "text"),
    ("published_at", "time"),
    ("duration_seconds", "float64"),
    ("tags", "text[]"),
    ("available", "float64"),
]


class _Column(NamedTuple):
    name: str
    dtype: DType


class Catalogue:
    """A video's row is its code in `ids`. It can be read while another thread follows the log."""

    def __init__(self, log: Log) -> None:
        self.ids = Vocabulary()
        self.position = 0
        # The position at which it last changed.
        self.version = 0
        # The columns that any stored video has.
        self.names = ["video_id"]
        self._log = log
        self._columns = {_Column(*column): empty(column[1]) for column in _ALWAYS}
        # When each video was first stored, and the position at which its row here last changed.
        self.added, self._changed = Values("time"), Values("float64")
        self._writing = threading.RLock()

    @property
    def size(self) -> int:
        return len(self.ids)

    def column(self, name: str, dtype: DType) -> Values | Lists:
        """The first use of a column reads it from the log."""
        if (column := _Column(name, dtype)) not in self._columns:
            with self._writing, duck.connect() as db:
                if column not in self._columns:
                    loading = {column: empty(dtype)}
                    self._load(db, self._log.scan(db, "videos", self.position), loading)
                    self._columns = self._columns | loading
        return self._columns[column]

    def values(self, name: str, dtype: DType = "text") -> Values:
        column = self.column(name, dtype)
        assert isinstance(column, Values)
        return column

    def rows(self, videos: Texts) -> Rows:
        """A video that has no row gets one, with missing values: it was seen only in events."""
        if len(unknown := videos[videos.codes_in(self.ids) < 0]):
            with self._writing:
                self._add(list(dict.fromkeys(unknown.decode())), self._columns)
        return videos.codes_in(self.ids)

    def texts(self, rows: Rows) -> Texts:
        return Texts(rows, self.ids)

    def changed_since(self, version: int) -> Rows:
        return np.flatnonzero(self._changed.array[: self.size] > version).astype(np.int32)

    def follow(self, position: int) -> None:
        """Take in the log up to this position, unless it is already there."""
        if position <= self.position:
            return
        with self._writing:
            every = [commit for commit in self._log.commits(self.position) if commit.position <= position]
            if commits := [commit for commit in every if commit.table_name == "videos"]:
                with duck.connect() as db:
                    self._apply(db, commits)
            self.position = max(position, self.position)

    def _apply(self, db: duck.Connection, commits: Sequence[Any]) -> None:
        position = commits[-1].position
        stored = self._log.scan(db, "videos", position, after=self.position)
        loading, added = self._columns, self.added
        if not all(commit.rows for commit in commits):
            # An import was undone, which can take any value away.
            stored = self._log.scan(db, "videos", position)
            loading, added = {column: empty(column.dtype) for column in loading}, Values("time")
            commits = self._log.commits()
            self._changed.array[:] = position
        elif self.position and any(commit.origin != LIVE for commit in commits):
            # Unlike a live row, an imported one may be dated before what is known.
            stored = f"(FROM {self._log.scan(db, 'videos', position)} SEMI JOIN {stored} USING (video_id))"
        rows, first = self._load(db, stored, loading)
        added.grow(len(self._changed.array))
        stamps = np.interp(first, [commit.position for commit in commits], [commit.committed_at for commit in commits])
        added.array[rows] = np.fmin(added.array[rows], stamps)
        self._changed.array[rows] = position
        self._columns, self.added, self.version = loading, added, position
        self.names = list(dict.fromkeys([*self.names, *(n for n in db.sql(f"FROM {stored}").columns if n[0] != "_")]))

    def _load(
        self, db: duck.Connection, stored: str, loading: dict[_Column, Values | Lists]
    ) -> tuple[Rows, NDArray[np.int64]]:
        """Store the latest value that these stored rows give. Returns the videos' rows and first positions."""
        latest = [f"arg_max({_value(*column)}, (_happened, _tie))" for column in loading]
        known = history.catalogue(history.with_columns(stored, "videos", [name for name, _ in loading]), "videos")
        query = f"SELECT video_id, min(_position), {', '.join(latest)} FROM {known} GROUP BY video_id ORDER BY 2, 1"
        self._add([], loading)
        loaded = [(np.empty(0, np.int32), np.empty(0, np.int64))]
        for batch in duck.table(db, query).to_batches(BATCH_ROWS):
            rows = self._add(batch[0].to_pylist(), loading)
            for column, values in zip(loading.values(), batch.columns[2:], strict=True):
                if values.null_count < len(values):
                    column.put(rows[values.is_valid().to_numpy(zero_copy_only=False)], values.drop_null())
            loaded.append((rows, batch[1].to_numpy()))
        rows, first = map(np.concatenate, zip(*loaded, strict=True))
        return rows, first

    def _add(self, ids: list[str], loading: dict[_Column, Values | Lists]) -> Rows:
        """The rows of distinct ids. The columns grow first, since other threads look ids up."""
        rows = self.ids.encode(ids)
        new = np.flatnonzero(rows < 0)
        rows[new] = self.size + np.arange(len(new))
        for column in (*self._columns.values(), *loading.values(), self.added, self._changed):
            column.grow(self.size + len(new))
        self.ids.add(ids[place] for place in new.tolist())
        return rows


def _value(name: str, dtype: DType) -> str:
    """A column of the user's own is stored as text, also where it was a list."""
    sql = history.value("videos", name, dtype)
    if dtype == "text[]" and history.column_dtype("videos", name) is None:
        return f"CASE WHEN {sql} IS NOT NULL THEN coalesce(try_cast({sql} AS VARCHAR[]), [{sql}]) END"
    return sql
