"""The embedded key-value store: LMDB, which the processes of one machine share through memory."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

import lmdb

# Address space, not disk: the file grows only as it fills.
_MAP_BYTES = 2**39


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

    def __init__(self, folder: Path) -> None:
        # Without metasync a power cut can lose the last write, which the log then replays.
        self._environment = lmdb.open(
            str(folder), map_size=_MAP_BYTES, metasync=False, readahead=False, max_readers=1024
        )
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


def open_embedded(folder: Path) -> Lmdb:
    """LMDB allows one handle on a database in each process."""
    with _opening:
        folder.mkdir(exist_ok=True)
        file = folder / "data.mdb"
        file.touch()
        key = (file.stat().st_dev, file.stat().st_ino)
        return _open.get(key) or _open.setdefault(key, Lmdb(folder))
