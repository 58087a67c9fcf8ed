"""The embedded key-value store: LMDB, which the processes of one machine share through memory."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice, takewhile
from operator import itemgetter
from pathlib import Path

import lmdb

from nextwatch.store import files, locks
from nextwatch.store.errors import Unavailable
from nextwatch.store.online.handles import MAP_BYTES, Handle, identity_of, shared

_COPIED_TOGETHER = 10_000
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class _Transaction:
    def __init__(self, transaction: "lmdb.Transaction[bytes]") -> None:
        self._transaction = transaction

    def get(self, keys: Sequence[bytes]) -> list[bytes]:
        get = self._transaction.get
        return [get(key, b"") for key in keys]

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        self._transaction.cursor().putmulti(items)

    def items(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        cursor = self._transaction.cursor()
        if cursor.set_range(prefix):
            yield from takewhile(lambda item: item[0].startswith(prefix), cursor)

    def drop(self, prefix: bytes) -> None:
        cursor = self._transaction.cursor()
        cursor.set_range(prefix)
        while cursor.key().startswith(prefix) and cursor.delete():
            pass


class _Draft:
    """A new file, which no other process reads. Each `put` is a transaction, so none keeps much in memory."""

    def __init__(self, folder: Path, *, sync: bool) -> None:
        files.remove(folder)
        folder.mkdir()
        self.name = folder.name
        self.environment = Handle(folder, sync=sync).environment

    def get(self, keys: Sequence[bytes]) -> list[bytes]:
        with self.environment.begin() as transaction:
            return _Transaction(transaction).get(keys)

    def put(self, items: Iterable[tuple[bytes, bytes]], *, append: bool = False) -> None:
        with self.environment.begin(write=True) as transaction:
            transaction.cursor().putmulti(items, append=append)
        # Mapping the file anew lets go of the pages that were read, which would else add up to all of it.
        self.environment.set_mapsize(MAP_BYTES)

    def items(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        with self.environment.begin() as transaction:
            yield from _Transaction(transaction).items(prefix)


class _Writing:
    """A state built from nothing goes to a draft, and any other change to one transaction."""

    def __init__(self, transaction: _Transaction, start_draft: Callable[[], _Draft]) -> None:
        self._target: _Transaction | _Draft = transaction
        self._start_draft = start_draft

    def get(self, keys: Sequence[bytes]) -> list[bytes]:
        return self._target.get(keys)

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        self._target.put(items)

    def items(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        return self._target.items(prefix)

    def drop(self, prefix: bytes) -> None:
        if prefix:
            assert isinstance(self._target, _Transaction)
            self._target.drop(prefix)
        else:
            self._target = self._start_draft()


class Lmdb:
    incarnation = ""

    def __init__(self, folder: Path, *, sync: bool) -> None:
        self._folder, self._sync = folder, sync
        self._file = str(self._folder / "data.mdb")
        self._swapping = folder.parent.with_suffix(".lock")
        self._handle: Handle | None = None

    @contextmanager
    def reading(self) -> Iterator[_Transaction]:
        with _explained(), self._environment().begin() as transaction:
            yield _Transaction(transaction)

    @contextmanager
    def writing(self) -> Iterator[_Writing]:
        with _explained(), ExitStack() as drafting:
            environment = self._environment()
            # A reader that was killed would otherwise keep old pages from being used again.
            environment.reader_check()
            with environment.begin(write=True) as transaction:
                yield _Writing(_Transaction(transaction), lambda: drafting.enter_context(self._replacing()))

    @contextmanager
    def scrubbing(self) -> Iterator[Callable[[Sequence[bytes]], None]]:
        """Into a new file, key by key: even LMDB's compacting copy keeps deleted keys in its inner pages."""

        def finish(written: Sequence[bytes]) -> None:
            with self.reading() as newer:
                copy.put(zip(written, newer.get(written), strict=True))
            self._adopt(copy)

        with _explained():
            self._environment()
            with self._drafting("copy") as copy:
                with self.reading() as source:
                    items = filter(itemgetter(1), source.items(b""))
                    while chunk := list(islice(items, _COPIED_TOGETHER)):
                        copy.put(chunk, append=True)
                yield finish

    @contextmanager
    def _replacing(self) -> Iterator[_Draft]:
        """When the block ends, the draft is the store."""
        with self._drafting("draft") as draft:
            yield draft
            self._adopt(draft)

    @contextmanager
    def _drafting(self, name: str) -> Iterator[_Draft]:
        try:
            with locks.plain(self._swapping):
                draft = _Draft(self._folder / name, sync=self._sync)
            with closing(draft.environment):
                yield draft
        finally:
            shutil.rmtree(self._folder / name, ignore_errors=True)

    def _adopt(self, draft: _Draft) -> None:
        """Reads that have begun go on in the old file. Any other draft goes with that."""
        draft.environment.close()
        old = self._folder.with_name("old")
        try:
            with locks.plain(self._swapping):
                files.remove(old)
                self._folder.rename(old)
                (old / draft.name).rename(self._folder)
        finally:
            shutil.rmtree(old, ignore_errors=True)

    def _environment(self) -> lmdb.Environment:
        """Of the file that is there now, which another process may have replaced."""
        handle = self._handle
        if handle is None or handle.identity != identity_of(self._file):
            handle = self._handle = self._open()
        return handle.environment

    def _open(self) -> Handle:
        with locks.plain(self._swapping):
            self._folder.mkdir(parents=True, exist_ok=True)
            for earlier in set(self._folder.parent.iterdir()) - {self._folder}:
                shutil.rmtree(earlier, ignore_errors=True)
            return shared(self._folder, sync=self._sync)


def open_embedded(parent: Path) -> Lmdb:
    """The state is derived, so writes do not wait for the disk.

    That survives the death of any process but not of the machine, so each boot has a folder of its own, and
    builds the state again from the log.
    """
    boot = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else None
    return Lmdb(parent / (boot or "synced"), sync=boot is None)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except lmdb.Error as error:
        raise Unavailable(
            f"The online store failed ({error}). Check that the disk has space. If it has, delete data/online/."
        ) from error
