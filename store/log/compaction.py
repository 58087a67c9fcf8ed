"""Moving the inbox into Parquet, while reads and writes go on."""

import logging
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import Timeout

from nextwatch.store import duck, files, locks
from nextwatch.store.errors import Unavailable
from nextwatch.store.log.pieces import Locator, Pieces, write_segment
from nextwatch.store.metadata import commits, inbox, segments
from nextwatch.store.tables import COLUMNS, Table

logger = logging.getLogger(__name__)

_DUE_COMMITS, _DUE_ROWS = 100, 100_000
_FULL_SEGMENT_ROWS = 2_000_000
# A file that is no longer listed stays this long, for the queries that were already told of it.
_GRACE_SECONDS = 3600

_BACKLOG = sa.select(sa.func.count(), sa.func.sum(commits.c.rows)).join_from(
    inbox, commits, inbox.c.position == commits.c.position
)


class Compactor:
    def __init__(self, folder: Path, database: sa.Engine, lock: locks.Lock, locator: Locator) -> None:
        self._folder = folder
        self._database = database
        self._lock = lock
        self._locator = locator
        self._busy = threading.Lock()
        # One process compacts at a time, and none while an erasure rewrites the files.
        self.lock = locks.reentrant(folder.parent / "compaction.lock")

    def start_if_due(self) -> None:
        """In a thread that the program waits for when it ends."""
        with self._database.connect() as connection:
            waiting, rows = connection.execute(_BACKLOG).one()
        if (waiting >= _DUE_COMMITS or (rows or 0) >= _DUE_ROWS) and self._busy.acquire(blocking=False):
            threading.Thread(target=self._run_in_background, daemon=False).start()

    def run(self) -> None:
        with self.lock:
            for table in COLUMNS:
                self._compact(table)
            self._sweep()

    def _run_in_background(self) -> None:
        try:
            with suppress(Timeout), self.lock.acquire(blocking=False):
                self.run()
        except Unavailable as error:
            logger.warning("Compaction is put off, and the rows are safe in the inbox. %s", error)
        except Exception:
            logger.exception("Compaction failed. The rows are safe in the inbox, and it will be tried again.")
        finally:
            self._busy.release()

    def _compact(self, table: Table) -> None:
        batches = self._locator.find(table, upto=2**62).batches
        if not batches:
            return
        rows = sum(map(len, batches.values()))
        merged: list[sa.Row[Any]] = []
        compacted = segments.select().where(segments.c.table_name == table, ~segments.c.is_import)
        with self._database.connect() as connection:
            # Taking in each earlier file that is not much larger keeps their number logarithmic.
            for segment in connection.execute(compacted.order_by(segments.c.last_position.desc())).all():
                if segment.rows > 2 * rows or rows + segment.rows > _FULL_SEGMENT_ROWS:
                    break
                merged.insert(0, segment)
                rows += segment.rows

        first, last = min([*batches, *(segment.first_position for segment in merged)]), max(batches)
        file, old = f"{table}/{first:012d}-{uuid.uuid4().hex[:12]}.parquet", [segment.file for segment in merged]
        with duck.connect() as db, files.atomic(self._folder / file) as draft:
            write_segment(db, Pieces([self._folder / name for name in old], batches).select(db, table), draft)
        with self._lock, self._database.begin() as connection:
            connection.execute(inbox.delete().where(inbox.c.position.in_(batches)))
            connection.execute(segments.delete().where(segments.c.file.in_(old)))
            span = {"first_position": first, "last_position": last, "rows": rows, "is_import": False}
            connection.execute(segments.insert(), span | {"file": file, "table_name": table})
            for name in old:
                (self._folder / name).touch()

    def _sweep(self) -> None:
        """Delete replaced files, and what a crash left behind."""
        with self._lock, self._database.connect() as connection:
            listed = {Path(file).with_suffix("") for file in connection.scalars(sa.select(segments.c.file))}
            for path in self._folder.glob("*/*"):
                is_listed = path.relative_to(self._folder).with_suffix("") in listed
                with suppress(FileNotFoundError):
                    if not is_listed and path.stat().st_mtime < time.time() - _GRACE_SECONDS:
                        path.unlink()
