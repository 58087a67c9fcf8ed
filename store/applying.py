"""Running `feast apply` for the user."""

import hashlib
import logging
import subprocess
import sys
from pathlib import Path

from nextwatch.store import metadata
from nextwatch.store.errors import NextwatchError
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

# Feast imports the repository's files as top-level modules and changes directory, so it gets a process
# of its own. It loads torch if it can, which here would only double the wait. As it loads, it parses its own
# source again for each class that it type-checks, and the collector would keep walking those trees.
_FEAST_APPLY = (
    "import gc, sys; sys.modules['torch'] = None; gc.disable(); from feast.cli.cli import cli; "
    "gc.freeze(); gc.enable(); cli(['apply'])"
)


def init(path: str | Path) -> Workspace:
    """A new workspace with the shipped features applied."""
    workspace = Workspace.create(path)
    apply(workspace)
    return workspace


def apply(workspace: Workspace) -> None:
    """Apply feature_repo/, unless it is as it was when last applied from here."""
    if _state(workspace) == metadata.get_fact(workspace.database, "applied_repo_digest"):
        return
    logger.info("Applying feature_repo/")
    command = [sys.executable, "-W", "ignore", "-P", "-c", _FEAST_APPLY]
    result = subprocess.run(command, cwd=workspace.feature_repo, capture_output=True, text=True)
    if result.returncode:
        lines = (result.stderr.strip() or result.stdout.strip()).splitlines() or ["it gave no reason"]
        last_frame = max((n for n, line in enumerate(lines) if line.startswith(("  File", "    "))), default=-1)
        places = [line.strip() for line in lines if line.startswith(f'  File "{workspace.feature_repo}')]
        cause = " ".join(lines[last_frame + 1 :]).removeprefix(f"{NextwatchError.__module__}.NextwatchError: ")
        raise NextwatchError(f"`feast apply` failed. {cause}" + (f" ({places[-1]})" if places else ""))
    with workspace.lock:
        metadata.set_fact(workspace.database, "applied_repo_digest", _state(workspace))


def _state(workspace: Workspace) -> str:
    """A hash of the repository's files and of the applied definitions, either of which may have changed."""
    with workspace.database.connect() as connection:
        digest = hashlib.sha256(repr(connection.scalar(metadata.registry.select())).encode())
    for path in sorted(workspace.feature_repo.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
