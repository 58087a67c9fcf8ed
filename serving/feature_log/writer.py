"""Writing the feature log, off the request path."""

import logging
import shutil
import threading
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path
from queue import Empty, Full, Queue
from time import monotonic
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nextwatch.serving import erasing
from nextwatch.serving.attempt import ONLINE_STORE
from nextwatch.serving.feature_log.layout import LoggedRequest, to_table
from nextwatch.store import clock, files, locks, metadata
from nextwatch.store.errors import Unavailable
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.served import DEFAULTS, DROPPED, day_of, name_at
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

_BUFFER_REQUESTS, _BATCH_REQUESTS = 512, 64
_FILE_SECONDS = 3.0


class FeatureLog:
    """A request is on disk within a few seconds, and when the log is closed.

    One that cannot be written is counted in `dropped` by the reason, and on disk as soon as that can be.
    """

    def __init__(self, workspace: Workspace, days: int, *, waits: bool) -> None:
        """waits: Whether `add` waits for room in the buffer, or drops the request."""
        self.written = 0
        self.dropped = Counter(buffer_full=0, write_failed=0)
        self._workspace, self._days, self._waits = workspace, days, waits
        self._queue: Queue[LoggedRequest | None] = Queue(_BUFFER_REQUESTS)
        self._counting = threading.Lock()
        self._added = self._tallied = 0
        self._knows_first_request = False
        self._swept_before = ""
        self._flushing = threading.Lock()
        self._start()

    @property
    def buffered(self) -> int:
        with self._counting:
            return self._added - self.written - self.dropped.total()

    def add(self, request: LoggedRequest) -> None:
        if self._waits:
            self._note_first_request(request.at)
        with self._counting:
            self._added += 1
        try:
            self._queue.put(request, block=self._waits)
        except Full:
            self._drop("buffer_full", 1)

    def flush(self) -> None:
        with self._flushing:
            self.close()
            self._start()

    def close(self) -> None:
        self._queue.put(None)
        if self._writer is not threading.current_thread():
            self._writer.join()

    def _start(self) -> None:
        self._writer = threading.Thread(target=self._drain, name="feature-log", daemon=True)
        self._writer.start()

    def _drop(self, reason: str, requests: int) -> None:
        with self._counting:
            self.dropped[reason] += requests

    def _drain(self) -> None:
        is_open = True
        while is_open:
            # Requests wait as tables, which take a hundredth of the memory.
            tables: dict[Any, list[pa.Table]] = {}
            end = monotonic() + _FILE_SECONDS
            while is_open and monotonic() < end:
                batch, is_open = self._take(end)
                for kind in dict.fromkeys(map(_kind, batch)):
                    alike = [request for request in batch if _kind(request) == kind]
                    try:
                        tables[kind] = [*tables.get(kind, []), to_table(alike)]
                    except Exception as error:
                        self._fail(len(alike), error)
            for (*_, has_defaults), pieces in tables.items():
                self._write(pieces, DEFAULTS if has_defaults else ".parquet")
            self._tidy()

    def _take(self, end: float) -> tuple[list[LoggedRequest], bool]:
        """A batch, and whether the log is still open."""
        batch: list[LoggedRequest] = []
        try:
            while len(batch) < _BATCH_REQUESTS:
                if (request := self._queue.get(timeout=max(end - monotonic(), 0))) is None:
                    return batch, False
                batch.append(request)
        except Empty:
            pass
        return batch, True

    def _write(self, pieces: list[pa.Table], ending: str) -> None:
        count = sum(map(len, pieces))
        try:
            table = pa.concat_tables(pieces)
            first = table[f"request.{REQUEST_TIME}"][0].value
            with erasing.writing(self._workspace) as kept:
                if len(table := kept(table)):
                    with files.atomic(self._new_file(first, ending)) as draft:
                        pq.write_table(table, draft, compression="zstd", write_statistics=False)
        except Exception as error:
            self._fail(count, error)
        else:
            self.written += count
            with suppress(Unavailable):
                self._note_first_request(first)

    def _fail(self, requests: int, error: Exception) -> None:
        self._drop("write_failed", requests)
        logger.error("%d requests could not be written to the feature log: %s", requests, error)

    def _tidy(self) -> None:
        try:
            if (untold := self.dropped.total() - self._tallied) > 0:
                logger.warning("%d requests were dropped from the feature log", untold)
                with erasing.writing(self._workspace), files.atomic(self._new_file(clock.now(), DROPPED)) as draft:
                    draft.write_text(str(untold))
                self._tallied += untold
            if (day := day_of(clock.now() - self._days * clock.DAY)) != self._swept_before:
                _delete_before(self._workspace, day)
                self._swept_before = day
        except (OSError, Unavailable) as error:
            logger.debug("The feature log could not be tidied: %s", error)

    def _new_file(self, at: int, ending: str) -> Path:
        return self._workspace.requests / f"{name_at(at)}-{uuid.uuid4().hex[:12]}{ending}"

    def _note_first_request(self, at: int) -> None:
        """From then on, imports know that there is a service, which cannot have seen their rows."""
        database = self._workspace.database
        if not self._knows_first_request and metadata.get_fact(database, "first_request_at") is None:
            with locks.held(self._workspace.lock, None if self._waits else 0.1):
                if metadata.get_fact(database, "first_request_at") is None:
                    metadata.set_fact(database, "first_request_at", str(at))
        self._knows_first_request = True


def _delete_before(workspace: Workspace, day: str) -> None:
    if old := [path for path in workspace.requests.glob("????-??-??") if path.name < day]:
        for path in old:
            shutil.rmtree(path, ignore_errors=True)
        with workspace.database.begin() as connection:
            connection.execute(metadata.audits.delete().where(metadata.audits.c.file < day))


def _kind(request: LoggedRequest) -> tuple[Any, ...]:
    """Requests of one kind can share a file."""
    return request.model, tuple(request.rows), request.at // clock.DAY, ONLINE_STORE in request.degraded
