"""Writing the feature log, off the request path."""

import logging
import threading
import uuid
import weakref
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from queue import Empty, Queue
from time import monotonic

import numpy as np
import pyarrow.parquet as pq

from nextwatch.serving.log_format import LoggedRequest, to_table
from nextwatch.store import clock, files, metadata
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

_FILE_REQUESTS = 256
_FILE_SECONDS = 2.0

_Queue = Queue[LoggedRequest | None]


class FeatureLog:
    """A request is on disk within a few seconds, and when the log is closed or the program ends."""

    def __init__(self, workspace: Workspace) -> None:
        self._queue: _Queue = Queue(2 * _FILE_REQUESTS)
        self._workspace = workspace
        self._knows_first_request = False
        writer = threading.Thread(target=_drain, args=(self._queue, folder(workspace)), daemon=True)
        writer.start()
        self.close = weakref.finalize(self, _stop, self._queue, writer)

    def add(self, request: LoggedRequest) -> None:
        """Waits only if requests have come faster than they can be written."""
        if not self.close.alive:
            raise RuntimeError("The recommender is closed.")
        if not self._knows_first_request:
            _note_first_request(self._workspace, _time(request))
            self._knows_first_request = True
        self._queue.put(request)


def folder(workspace: Workspace) -> Path:
    return workspace.data / "requests"


def name_at(micros: int) -> str:
    """How the name of a file begun at this time starts. Names sort as their times do."""
    return f"{clock.to_datetime(micros):%Y-%m-%d/%H%M%S}"


def _note_first_request(workspace: Workspace, at: int) -> None:
    """From then on, imports know that there is a service, which cannot have seen their rows."""
    if metadata.get_fact(workspace.database, "first_request_at") is None:
        with workspace.lock:
            if metadata.get_fact(workspace.database, "first_request_at") is None:
                metadata.set_fact(workspace.database, "first_request_at", str(at))


def _drain(queue: _Queue, destination: Path) -> None:
    while (request := queue.get()) is not None:
        batch, deadline = [request], monotonic() + _FILE_SECONDS
        try:
            while len(batch) < _FILE_REQUESTS and (request := queue.get(timeout=max(deadline - monotonic(), 0))):
                batch.append(request)
        except Empty:
            pass
        try:
            for _, alike in groupby(batch, lambda request: (request.model, request.rows.keys())):
                _write(list(alike), destination)
        except Exception:
            logger.exception("%d requests could not be written to the feature log", len(batch))
        if request is None:
            return


def _write(requests: Sequence[LoggedRequest], destination: Path) -> None:
    name = f"{name_at(_time(requests[0]))}-{uuid.uuid4().hex[:12]}.parquet"
    with files.atomic(destination / name) as draft:
        pq.write_table(to_table(requests), draft, compression="zstd", write_statistics=False)


def _stop(queue: _Queue, writer: threading.Thread) -> None:
    queue.put(None)
    writer.join()


def _time(request: LoggedRequest) -> int:
    return int(np.asarray(request.rows[REQUEST_TIME]).view(np.int64)[0])
