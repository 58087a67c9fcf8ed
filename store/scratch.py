"""Folders for work that does not fit in memory.

Each is named after a lock that its process holds. So what a crash leaves, users' data included, is known for that
at once, also from another machine or a container that has been started again.
"""

import fcntl
import os
import shutil
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from nextwatch.store.errors import needing_space

PREFIX = "nextwatch-scratch-"


class Claim:
    """The folders of one number in `parent`, for as long as this lives. BlockingIOError if another has them."""

    def __init__(self, parent: Path, number: str) -> None:
        self._parent, self._prefix = parent, f"{PREFIX}{number}-"
        self._lock = os.open(parent / f"scratch-{number}.lock", os.O_RDWR | os.O_CREAT, 0o666)
        weakref.finalize(self, os.close, self._lock)
        fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for left in parent.glob(f"{self._prefix}*"):
            shutil.rmtree(left, ignore_errors=True)

    @property
    def is_void(self) -> bool:
        """`parent` was deleted, and another folder may have taken its name."""
        return not os.fstat(self._lock).st_nlink

    def new_name(self) -> Path:
        return self._parent / f"{self._prefix}{uuid.uuid4().hex[:8]}"


_claims: weakref.WeakValueDictionary[tuple[int, Path], Claim] = weakref.WeakValueDictionary()


def claim(parent: Path) -> Claim:
    """This process's, or else that of the lowest free number."""
    own, numbers = _claims.get((os.getpid(), parent)), count()
    while own is None or own.is_void:
        with suppress(BlockingIOError):
            own = _claims[os.getpid(), parent] = Claim(parent, str(next(numbers)))
    return own


@contextmanager
def folder(parent: Path) -> Iterator[Path]:
    with needing_space():
        held = claim(parent)
        (path := held.new_name()).mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def sweep(parent: Path) -> None:
    """Delete what processes that died have left."""
    for number in {path.name.removeprefix(PREFIX).partition("-")[0] for path in parent.glob(f"{PREFIX}*")}:
        with suppress(OSError):
            Claim(parent, number)
