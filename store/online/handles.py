"""Opening LMDB's files. It allows one handle on a file in each process, and none that a fork has inherited."""

import os
import threading
from pathlib import Path
from weakref import WeakValueDictionary

import lmdb

from nextwatch.store import files

# Address space, not disk: the file grows only as it fills.
MAP_BYTES = 2**39
_READERS = 1024

# A file's device and inode.
_Identity = tuple[int, int]


class Handle:
    def __init__(self, folder: Path, *, sync: bool) -> None:
        if not (readers := folder / "lock.mdb").exists():
            # LMDB would leave it sparse, and on a full disk a reader that touched a hole would be killed.
            files.write(readers, bytes(64 * (_READERS + 2)))
        # Reading ahead warms a cold store ten times as fast, but in one that outgrows memory it evicts what is in use.
        size = sum(path.stat().st_size for path in folder.glob("data.mdb"))
        fits = size < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2
        self.environment = lmdb.open(str(folder), map_size=MAP_BYTES, sync=sync, readahead=fits, max_readers=_READERS)
        self.environment.reader_check()
        self.identity = identity_of(f"{folder}/data.mdb")


_open: WeakValueDictionary[_Identity | None, Handle] = WeakValueDictionary()
_opening = threading.Lock()


def shared(folder: Path, *, sync: bool) -> Handle:
    """This process's handle on the file that is in the folder now."""
    with _opening:
        if (handle := _open.get(identity_of(f"{folder}/data.mdb"))) is None:
            handle = Handle(folder, sync=sync)
            _open[handle.identity] = handle
        return handle


def _close_inherited() -> None:
    """A handle must not be used after a fork, and the child cannot open its own while it has that one."""
    for inherited in list(_open.values()):
        inherited.environment.close()
        inherited.identity = (-1, -1)
    _open.clear()


os.register_at_fork(after_in_child=_close_inherited)


def identity_of(file: str) -> _Identity | None:
    try:
        status = os.stat(file)  # noqa: PTH116 - Every request comes this way, and a Path doubles the cost.
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino
