from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import pytest

from nextwatch.store import clock, duck
from nextwatch.store.ingest import ImportOptions, ImportReport, import_files, import_rows
from nextwatch.store.tables import Table
from nextwatch.store.workspace import Workspace


class Site:
    """A workspace, a clock that only the test moves, and short ways to import and to look."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.workspace = Workspace.create(folder / "workspace")
        self.now = datetime(2025, 1, 1)

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def files(self, *paths: Any, table: Table = "events", **options: Any) -> ImportReport:
        return import_files(self.workspace, table, paths, ImportOptions(**options))

    def text(self, text: str, table: Table = "events", **options: Any) -> ImportReport:
        return self.files(self.write("input.csv", text), table=table, **options)

    def rows(self, rows: Any, table: Table = "events", live: bool = False, **options: Any) -> ImportReport:
        return import_rows(self.workspace, table, rows, ImportOptions(**options), live)

    def stored(self, columns: str, table: Table = "events", order: str = "ALL") -> list[Any]:
        """Tuples, or the values themselves for one column."""
        log = self.workspace.log
        with duck.connect() as db:
            query = f"SELECT {columns} FROM {log.scan(db, table, log.head())} ORDER BY {order}"
            return [row if len(row) > 1 else row[0] for row in db.execute(query).fetchall()]

    @staticmethod
    def counts(report: ImportReport) -> tuple[int, int, int]:
        return report.accepted, report.duplicates, report.rejected


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    site = Site(tmp_path)
    with clock.replaced(lambda: clock.to_micros(site.now)):
        yield site
