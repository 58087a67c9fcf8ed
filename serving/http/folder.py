"""The folder that one server's processes share: it has the writer's socket and the metrics."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SOCKET = "writer"

# The metrics' files are mapped, and a write to a mapped file on a full disk kills the process.
_PARENT = Path("/dev/shm") if Path("/dev/shm").is_dir() else Path(tempfile.gettempdir())
_PREFIX = "nextwatch-server-"


@contextmanager
def made() -> Iterator[Path]:
    """A new one that only this user can enter. Those of servers that were killed are removed first."""
    # A folder gets its socket only once it is held.
    for left in _PARENT.glob(f"{_PREFIX}*/{SOCKET}"):
        with suppress(OSError), held(left.parent, fcntl.LOCK_EX | fcntl.LOCK_NB):
            shutil.rmtree(left.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=_PARENT) as name, held(Path(name)):
        yield Path(name)


@contextmanager
def held(folder: Path, how: int = fcntl.LOCK_SH) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
