"""Workspaces that last for a block, and the fixed times of simulated sites."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copytree

from nextwatch.simulator import Simulation
from nextwatch.store import applying, clock
from nextwatch.store.workspace import Workspace

# When a log that is simulated whole ends, and when a site that runs on its own clock opens.
END = 1_750_000_000 * clock.SECOND
START = 20_000 * clock.DAY


@contextmanager
def workspace(history: Simulation | None = None) -> Iterator[Workspace]:
    """With the shipped features."""
    with tempfile.TemporaryDirectory() as folder:
        made = applying.init(Path(folder, "site"))
        if history:
            history.import_into(made)
        yield made


@contextmanager
def copied(original: Workspace) -> Iterator[Workspace]:
    # Closing SQLite's connections leaves the whole database in its one file.
    original.database.dispose()
    with tempfile.TemporaryDirectory() as folder:
        yield Workspace(copytree(original.root, Path(folder, "site")))
