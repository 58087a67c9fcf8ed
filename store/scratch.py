"""Folders for work that does not fit in memory. Each is named after its process, so a crash's can be swept."""

import hashlib
import os
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from nextwatch.store.errors import needing_space

PREFIX = "nextwatch-scratch-"

# Whether a process of another machine lives cannot be asked, so its folder goes once it has lain unused this long.
_UNUSED_SECONDS = 86_400
_PID_NAMESPACE = Path("/proc/self/ns/pid")


def new_name(parent: Path) -> Path:
    return parent / f"{PREFIX}{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"


@contextmanager
def folder(parent: Path) -> Iterator[Path]:
    path = new_name(parent)
    try:
        with needing_space():
            path.mkdir()
            yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def sweep(parent: Path) -> None:
    """Delete what processes that died have left."""
    for path in parent.glob(f"{PREFIX}*-*-*"):
        with suppress(OSError):
            if _is_abandoned(path):
                shutil.rmtree(path, ignore_errors=True)


def _is_abandoned(path: Path) -> bool:
    machine, pid, _ = path.name.removeprefix(PREFIX).split("-", 2)
    if machine != _machine():
        return max(inner.stat().st_mtime for inner in [path, *path.iterdir()]) < time.time() - _UNUSED_SECONDS
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@cache
def _machine() -> str:
    """Containers can share a host name and a volume, and yet not see each other's processes."""
    namespace = _PID_NAMESPACE.stat().st_ino if _PID_NAMESPACE.exists() else 0
    return hashlib.sha256(f"{socket.gethostname()}/{namespace}".encode()).hexdigest()[:8]
