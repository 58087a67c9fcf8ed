"""The online store of a workspace: snapshots to read, and keeping it level with the log."""

from collections.abc import Callable
from typing import TypeVar

from nextwatch.store.features import registry
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.log import Log
from nextwatch.store.online import materialize
from nextwatch.store.online.head import Head, read_head
from nextwatch.store.online.kv import KeyValues, Read
from nextwatch.store.online.snapshot import Memo, Snapshot

Result = TypeVar("Result")


class OnlineState:
    """It is built when first needed. From then on every writer advances it before answering."""

    def __init__(self, kv: KeyValues, log: Log) -> None:
        self._kv = kv
        self._log = log
        self._memo: Memo | None = None
        self._has_caught_up = False

    def head(self) -> Head | None:
        with self._kv.reading() as kv:
            return read_head(kv)

    def read(self, use: Callable[[Snapshot], Result]) -> Result:
        """Call `use` with a snapshot that holds every acknowledged write."""
        while True:
            if self._has_caught_up:
                with self._kv.reading() as kv:
                    if head := read_head(kv):
                        return use(Snapshot(kv, head, self._follow(kv, head)))
            # The state is not built yet, or a writer may have died between the log and here.
            self.materialize()

    def keep_up(self) -> None:
        """What a writer calls after changing the log or the definitions."""
        if self.head():
            self.materialize()

    def materialize(self, *, rebuild: bool = False) -> None:
        """Advance to the head of the log and the applied definitions, all at once."""
        if rebuild or not self._is_level():
            with self._log.lock:
                if rebuild or not self._is_level():
                    self._advance(rebuild)
        self._has_caught_up = True

    def _is_level(self) -> bool:
        head, wanted = self.head(), (self._log.head(), registry.current_version(self._log.database))
        return head is not None and (head.position, head.definitions) == wanted

    def _advance(self, rebuild: bool) -> None:
        log, definitions = self._log, registry.current(self._log.database)
        try:
            with self._kv.writing() as kv:
                head = read_head(kv)
                # The state is ahead of the log when the log was restored from a backup.
                if rebuild or head is None or head.position > log.head():
                    kv.drop(b"")
                    materialize.advance(kv, Head(), Vocabulary(), log, definitions)
                else:
                    materialize.advance(kv, head, self._follow(kv, head).vocabulary, log, definitions)
        except BaseException:
            # The vocabulary may have gained terms that were never stored.
            self._memo = None
            raise

    def _follow(self, kv: Read, head: Head) -> Memo:
        memo = self._memo
        if memo is None or (memo.build, memo.definitions.version) != (head.build, head.definitions):
            vocabulary = memo.vocabulary if memo and memo.build == head.build else Vocabulary()
            definitions = registry.load(self._log.database, head.definitions)
            memo = self._memo = Memo(head, definitions, vocabulary)
        memo.follow(kv, head)
        return memo
