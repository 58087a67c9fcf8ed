"""Live writes from many threads, several to a commit."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.ingest.importing import import_rows
from nextwatch.store.ingest.report import ImportReport
from nextwatch.store.tables import Table
from nextwatch.store.workspace import Workspace

MAX_BATCH_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class _Batch:
    table: Table
    rows: Sequence[Any]
    report: Future[ImportReport] = field(default_factory=Future)


class LiveWriter:
    """A commit costs much the same for one row as for hundreds, so batches that arrive during one share the next."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._waiting: list[_Batch] = []
        self._turn = threading.Lock()

    def write(self, table: Table, rows: Sequence[Any]) -> ImportReport:
        """As `import_rows(..., live=True)`, for a list of dicts. It returns once they are durable and visible."""
        if len(rows) > MAX_BATCH_ROWS:
            raise NextwatchError(f"A batch can have at most {MAX_BATCH_ROWS:,} rows. Split it, or import a file.")
        batch = _Batch(table, rows)
        self._waiting.append(batch)
        with self._turn:
            while not batch.report.done():
                self._commit(self._next_group())
        return batch.report.result()

    def _next_group(self) -> list[_Batch]:
        """The longest-waiting batch, and those that can share its commit."""
        group: list[_Batch] = []
        room = MAX_BATCH_ROWS
        for batch in list(self._waiting):
            if not group or (batch.table == group[0].table and len(batch.rows) <= room):
                self._waiting.remove(batch)
                group.append(batch)
                room -= len(batch.rows)
        return group

    def _commit(self, group: list[_Batch]) -> None:
        try:
            rows = [row for batch in group for row in batch.rows]
            report = import_rows(self._workspace, group[0].table, rows, live=True)
        except Exception as error:
            for batch in group:
                if len(group) > 1 and not isinstance(error, Unavailable):
                    # One caller's mistake must not fail the others.
                    self._commit([batch])
                else:
                    batch.report.set_exception(error)
            return
        start = 0
        for batch in group:
            batch.report.set_result(_share(report, range(start, start + len(batch.rows))))
            start += len(batch.rows)


def _share(report: ImportReport, rows: range) -> ImportReport:
    errors = [replace(error, line=error.line - rows.start) for error in report.errors if error.line in rows]
    repeats = [row - rows.start for row in report.duplicate_rows if row in rows]
    accepted = len(rows) - len(errors) - len(repeats)
    position = report.position if accepted else None
    return ImportReport(accepted, len(repeats), len(errors), errors, position=position, duplicate_rows=repeats)
