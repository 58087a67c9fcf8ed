"""From users' files and in-memory rows to one commit in the log.

A row passes through `sheets` (cells as text), `mapping` (whose column is which), `staging` (typed values,
or a reason) and `events` or `catalogue` (is it news, and since when). `importing` runs the whole.
"""

from nextwatch.store.ingest.importing import import_files, import_rows, undo_import
from nextwatch.store.ingest.live import LiveWriter
from nextwatch.store.ingest.options import ImportOptions
from nextwatch.store.ingest.pairs import read_pairs
from nextwatch.store.ingest.report import ImportReport, RowError

__all__ = [
    "ImportOptions",
    "ImportReport",
    "LiveWriter",
    "RowError",
    "import_files",
    "import_rows",
    "read_pairs",
    "undo_import",
]
