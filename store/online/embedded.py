"""The embedded key-value store: LMDB, which the processes of one machine share through memory."""

import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

import lmdb

# Address space, not disk: the file grows only as it fills.
_MAP_BYTES = 2**39
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class _Transaction:
    def __init__(self, transaction: "lmdb.Transaction[bytes]") -> None:
        self._transaction = transaction

    def get(self, keys: Sequence[bytes]) -> list[bytes]:
        get = self._transaction.get
        return [get(key, b"") for key in keys]

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        self._transaction.cursor().putmulti(items)

    def drop(self, prefix: bytes) -> None:
        cursor = self._transaction.cursor()
        cursor.set_range(prefix)
        while cursor.key().startswith(prefix) and cursor.delete():
            pass


class Lmdb:
    incarnation = ""

    def __init__(self, folder: Path, *, sync: bool) -> None:
        self._environment = lmdb.open(str(folder), map_size=_MAP_BYTES, sync=sync, readahead=False, max_readers=1024)
        self._environment.reader_check()

    def close(self) -> None:
        self._environment.close()

    @contextmanager
    def reading(self) -> Iterator[_Transaction]:
        with self._environment.begin() as transaction:
            yield _Transaction(transaction)

    @contextmanager
    def writing(self) -> Iterator[_Transaction]:
        # A reader that was killed would otherwise keep old pages from being used again.
        self._environment.reader_check()
        with self._environment.begin(write=True) as transaction:
            yield _Transaction(transaction)


_open: WeakValueDictionary[tuple[int, int], Lmdb] = WeakValueDictionary()
_opening = threading.Lock()


def _close_inherited() -> None:
    """A handle must not be used after a fork, and the child cannot open its own while it has that one."""
    for inherited in list(_open.values()):
        inherited.close()
    _open.clear()


os.register_at_fork(after_in_child=_close_inherited)


def open_embedded(parent: Path) -> Lmdb:
    """LMDB allows one handle on a database in each process.

    The state is derived, so writes do not wait for the disk. That survives the death of any process but
    not of the machine, so each boot has a folder of its own, and builds the state again from the log.
    """
    boot = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else None
    folder = parent / (boot or "synced")
    with _opening:
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in set(parent.iterdir()) - {folder}:
            shutil.rmtree(earlier, ignore_errors=True)
        file = folder / "data.mdb"
        file.touch()
        key = (file.stat().st_dev, file.stat().st_ino)
        return _open.get(key) or _open.setdefault(key, Lmdb(folder, sync=boot is None))
