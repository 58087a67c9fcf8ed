"""What the online store asks of a key-value store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol


class StateMoved(Exception):
    """A store with no snapshots was updated between two reads. Start again."""


class Read(Protocol):
    def get(self, keys: Sequence[bytes]) -> list[bytes]:
        """Empty bytes for a key that is not there."""

    def items(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        """Every key that starts with `prefix`, and its value, at least once. It may span several updates."""


class Write(Read, Protocol):
    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None: ...

    def drop(self, prefix: bytes) -> None:
        """Delete every key that starts with `prefix`."""


class KeyValues(Protocol):
    # Changes when the store restarts, after which it may hold an older state.
    incarnation: str

    def reading(self) -> AbstractContextManager[Read]:
        """Every read in the block sees the same state, or raises StateMoved."""

    def writing(self) -> AbstractContextManager[Write]:
        """All of the block's writes take effect together, or none. It reads its own writes."""

    def scrubbing(self) -> AbstractContextManager[Callable[[Sequence[bytes]], None]]:
        """Prepare, while writes go on, to leave no trace of keys that were emptied or of earlier values.

        To finish, call what it yields with the keys written meanwhile, under the write lock.
        """
