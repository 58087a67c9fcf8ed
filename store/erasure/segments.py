"""Rewriting the log's files without some users."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from nextwatch.store import duck, files
from nextwatch.store.log.pieces import read_segments, write_segment

_THEIRS = "coalesce(user_id IN (FROM erased), false)"


class Rewriting:
    """Each file keeps its name, so that a training run that was told of it can go on.

    The drafts take the files' places when `replacing` is closed. `counts` has the users' rows in each file.
    """

    def __init__(
        self, db: duck.Connection, replacing: ExitStack, user_ids: Sequence[str], kept: set[str], key: str, since: int
    ) -> None:
        """`key` makes pseudonyms. An event from `since` on keeps its identity, as no tombstone stops its repeat."""
        self._db, self._replacing, self._kept = db, replacing, kept
        self.counts: dict[Path, int] = {}
        db.register("erased", pa.table({"user_id": user_ids}))
        is_recent = f"epoch_us(timestamp) >= {since}"
        self._disguises = {
            # Progress reports must still merge, and only with those of the same playback.
            "playback_id": f"md5({duck.text(key)} || md5(user_id) || playback_id)",
            # It is a hash of the event, so whoever knew the id could pick the user's events out by it.
            "_identity": f"if({is_recent}, _identity, md5({duck.text(key)} || _identity::VARCHAR)::UUID)",
            "_content": f"if({is_recent}, _content, NULL)",
        }

    def draft(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path not in self.counts:
                rows = read_segments(path)
                columns = self._db.sql(f"FROM {rows}").columns
                theirs = f"SELECT count(*) FROM {rows} WHERE {_THEIRS}"
                self.counts[path] = duck.row(self._db, theirs)[0] if "user_id" in columns else 0
                if self.counts[path]:
                    others = f"FROM {rows} WHERE NOT {_THEIRS}"
                    query = self._stripped(rows, columns) if path.parent.name == "events" else others
                    write_segment(self._db, query, self._replacing.enter_context(files.atomic(path)))

    def _stripped(self, rows: str, columns: list[str]) -> str:
        changes = {column: "NULL" for column in columns if column not in self._kept} | self._disguises
        replaced = (f"if(_theirs, {new}, {duck.name(name)}) AS {duck.name(name)}" for name, new in changes.items())
        marked = f"(SELECT *, {_THEIRS} AS _theirs FROM {rows})"
        return f"SELECT * EXCLUDE (_theirs) REPLACE ({', '.join(replaced)}) FROM {marked}"
