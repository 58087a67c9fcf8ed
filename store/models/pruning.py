"""Deleting the fits that nothing needs any more."""

import fcntl
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

from nextwatch.store import served
from nextwatch.store.features.fit import Fit, path_of
from nextwatch.store.workspace import Workspace


def load_held(folder: Path, version: str) -> Fit:
    """A fit that is not pruned while it is in memory, since its process may yet log requests that need it."""
    fit = Fit.load(folder, version)
    file = path_of(folder, version).open("rb")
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
        for path in served.files(workspace):
            if spare and (logged := served.read(path, ["fit_version"])):
                for version in logged["fit_version"].unique().to_pylist():
                    spare.pop(version, None)
        sizes = {version: path.stat().st_size for version, path in spare.items()}
        if not dry_run:
            for path in spare.values():
                path.unlink()
        return sizes
