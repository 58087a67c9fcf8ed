"""The online store of a workspace: snapshots to read, and keeping it level with the log."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from nextwatch.store import locks
from nextwatch.store.errors import Unavailable
from nextwatch.store.features import registry
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.log import Log
from nextwatch.store.online import forgetting, journal, materialize, owners
from nextwatch.store.online.cells import prefix_of
from nextwatch.store.online.head import Head, read_head
from nextwatch.store.online.kv import KeyValues, Read, StateMoved, Write
from nextwatch.store.online.memo import Memo
from nextwatch.store.online.snapshot import Snapshot
from nextwatch.store.shards import Sharding

Result = TypeVar("Result")

_TRIES_BEFORE_LOCKING = 4


class OnlineState:
    """It is built when first needed. From then on every writer advances it before answering."""

    def __init__(self, kv: KeyValues, log: Log, sharding: Sharding) -> None:
        self._kv = kv
        self._log = log
        self._advance_to = partial(materialize.advance, log=log, sharding=sharding)
        self._memo: Memo | None = None
        # The last update that the memo has followed, and how many terms had been forgotten by then.
        self._followed = self._forgotten = 0
        self._replacing = threading.Lock()
        # The incarnation of the key-value store that this process has seen level with the log.
        self._level_in: str | None = None

    def head(self) -> Head | None:
        with self._kv.reading() as kv:
            return read_head(kv)

    def read(self, use: Callable[[Snapshot], Result]) -> Result:
        """Call `use` with a snapshot that holds every acknowledged write. It may be cut short and called again."""
        for _ in range(_TRIES_BEFORE_LOCKING):
            with suppress(StateMoved):
                return self._read(use)
        with self._log.lock:
            return self._read(use)

    def keep_up(self) -> None:
        """What a writer calls after changing the log or the definitions."""
        if self.head():
            self.materialize()

    def materialize(self, *, rebuild: bool = False, wait: float | None = None) -> None:
        """Advance to the head of the log and the applied definitions, all at once. `wait` is for the write lock."""
        if rebuild or not self._is_level():
            with locks.held(self._log.lock, wait):
                self._advance(rebuild)
        self._level_in = self._kv.incarnation

    def erase(self, user_ids: Sequence[str], *, rebuild: bool) -> bool:
        """Apply the log's newest commit, an erasure of these users. Callers hold the write lock.

        Unless the state is built anew, processes keep what they remember of videos. Says whether `scrub` must follow.
        """
        if (head := self.head()) is None:
            with self._kv.scrubbing() as finish:
                finish([])
            return False
        if rebuild or head.position != self._log.head() - 1:
            self.materialize(rebuild=True)
            return False
        with self._writing() as kv:
            if read_head(kv) != head:
                raise Unavailable("The online store lost its state during the erasure. Try again.")
            memo = self._follow(kv, head)
            for view in memo.views.values():
                if view.view.keys[0].name == "user_id":
                    owners.clear(kv, view, user_ids)
            self._advance_to(kv, head, memo, commits=self._log.commits(after=head.position))
            if user_ids:
                journal.start(kv, self._kv.incarnation)
        return bool(user_ids)

    def scrub(self) -> None:
        """Remove the terms and the bytes that an erasure has left. Writes wait only while it catches up with them.

        If it cannot, because the definitions changed or the state was lost meanwhile, the state is built anew.
        """
        if not (self._forget_unused() and self._drop_old_bytes()):
            self.materialize(rebuild=True)

    def _forget_unused(self) -> bool:
        with self._log.lock, self._kv.reading() as read:
            if (head := read_head(read)) is None:
                return False
            memo = self._follow(read, head)
        unused = forgetting.Unused(self._kv, list(memo.views.values()), memo.vocabulary, head.terms)
        with self._log.lock, self._writing() as kv:
            head, written = read_head(kv), journal.written(kv, self._kv.incarnation)
            if head is None or written is None:
                return False
            if (now := self._follow(kv, head)).definitions.version != memo.definitions.version:
                return False
            unused.forget(kv, now.vocabulary, written)
            # An update of nothing, by which other processes learn what was forgotten.
            self._advance_to(kv, head, now, commits=[])
        return True

    def _drop_old_bytes(self) -> bool:
        with self._kv.scrubbing() as finish, self._log.lock:
            with self._kv.writing() as kv:
                if (written := journal.written(kv, self._kv.incarnation)) is None:
                    return False
                written += journal.stop(kv)
            finish(written)
        return True

    def _read(self, use: Callable[[Snapshot], Result]) -> Result:
        while True:
            with self._kv.reading() as kv:
                head = read_head(kv)
                if head and self._level_in == self._kv.incarnation:
                    return use(Snapshot(kv, head, self._follow(kv, head)))
            # It is not built, or Redis came back with an older state, or a writer died between the log and here.
            self.materialize()

    def _is_level(self) -> bool:
        head, newest = self.head(), self._log.newest()
        if head is None or (head.position, head.stamp) != (newest.position, newest.stamp):
            return False
        with self._kv.reading() as kv:
            is_stale = journal.is_stale(kv, self._kv.incarnation)
        return not is_stale and _holds(head, registry.current(self._log.database))

    def _advance(self, rebuild: bool) -> None:
        log, definitions = self._log, registry.current(self._log.database)
        with self._writing() as kv:
            # Redis may have come back as it was during an erasure, with the terms that were then forgotten.
            head = None if journal.is_stale(kv, self._kv.incarnation) else read_head(kv)
            commits = None if rebuild or head is None else materialize.commits_since(log, head)
            if head is None or commits is None:
                kv.drop(b"")
                self._advance_to(kv, Head(), Memo("", 0, definitions, Vocabulary()), commits=log.commits())
            elif not _holds(head, definitions):
                memo = Memo("", head.update, definitions, Vocabulary())
                memo.follow(kv, head)
                self._advance_to(kv, head, memo, commits=commits)
            elif commits:
                self._advance_to(kv, head, self._follow(kv, head), commits=commits)

    @contextmanager
    def _writing(self) -> Iterator[Write]:
        try:
            with self._kv.writing() as store, journal.noting(store) as kv:
                yield kv
        except BaseException:
            # The vocabulary may have changed in ways that were never stored. The state still has all that was
            # acknowledged, so reads go on.
            self._memo = None
            raise

    def _follow(self, kv: Read, head: Head) -> Memo:
        build = f"{head.build}/{self._kv.incarnation}"
        with self._replacing:
            memo = self._memo
            if memo is None or (memo.build, memo.definitions.version) != (build, head.definitions):
                definitions = registry.load(self._log.database, head.definitions)
                if memo and memo.build == build:
                    vocabulary = memo.vocabulary
                else:
                    vocabulary, self._followed, self._forgotten = Vocabulary(), 0, 0
                memo = self._memo = Memo(build, head.update, definitions, vocabulary)
            if head.update > self._followed:
                # First, since a forgotten term may have come back under a new code.
                self._forgotten = forgetting.follow(kv, memo.vocabulary, self._forgotten)
            memo.follow(kv, head)
            self._followed = max(self._followed, head.update)
        return memo


def _holds(head: Head, definitions: Definitions) -> bool:
    """The prefixes can differ under one version, if another release of nextwatch built the state."""
    return (head.definitions, head.prefixes) == (definitions.version, tuple(map(prefix_of, definitions.stored)))
