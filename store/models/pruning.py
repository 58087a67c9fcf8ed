"""Deleting the fits that nothing needs any more."""

import fcntl
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

import pyarrow.parquet as pq

from nextwatch.store.features.fit import Fit
from nextwatch.store.workspace import Workspace


def load_held(folder: Path, version: str) -> Fit:
    """A fit that is not pruned while it is in memory, since its process may yet log requests that need it."""
    fit = Fit.load(folder, version)
    file = (folder / f"{version}.parquet").open("rb")
    weakref.finalize(fit, file.close)
    fcntl.flock(file, fcntl.LOCK_SH)
    return fit


def prune_fits(workspace: Workspace, needed: set[str], dry_run: bool) -> dict[str, int]:
    """Delete the fits but those `needed`, in use, or named in the feature log. Returns the size of each."""
    with ExitStack() as held:
        spare = {}
        for path in sorted(workspace.fits.glob("*.parquet")):
            if path.stem not in needed:
                with suppress(BlockingIOError):
                    fcntl.flock(held.enter_context(path.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                    spare[path.stem] = path
        # Only now, when no more requests can be logged with them.
        for path in workspace.requests.glob("*/*.parquet"):
            if not spare:
                break
            with suppress(FileNotFoundError), pq.ParquetFile(path) as file:
                for version in file.read(["fit_version"])["fit_version"].unique().to_pylist():
                    spare.pop(version, None)
        sizes = {version: path.stat().st_size for version, path in spare.items()}
        for path in () if dry_run else spare.values():
            path.unlink()
        return sizes
