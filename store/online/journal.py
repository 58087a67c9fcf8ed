"""Noting which keys are written, so that long work on the whole store can go on without the write lock.

The work then takes the lock only to look at those keys again. The notes are in the store, for all processes to add to.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from nextwatch.store.online.kv import Read, Write

# How many writes have been noted. It is empty while no journal is kept.
_COUNT_KEY = b"~journal"
# The incarnation of the store in which the work began. It stays until the work ends.
_BEGUN_KEY = b"~journal begun"
# The work has surely failed by then.
_MOST_WRITES = 100_000


def start(kv: Write, incarnation: str) -> None:
    kv.put([(_COUNT_KEY, b"0"), (_BEGUN_KEY, incarnation.encode())])


def is_stale(kv: Read, incarnation: str) -> bool:
    """Whether the store has restarted into a state in which the work is half done."""
    return kv.get([_BEGUN_KEY])[0] not in (b"", incarnation.encode())


def written(kv: Read, incarnation: str) -> list[bytes] | None:
    """The keys written since the start. None if the journal was given up, is stale, or went with the state."""
    if (records := _records(kv)) is None or is_stale(kv, incarnation):
        return None
    return sorted({bytes.fromhex(key) for record in kv.get(records) for key in record.decode().split()})


def stop(kv: Write) -> list[bytes]:
    """Returns the keys that this itself empties."""
    keys = [_COUNT_KEY, _BEGUN_KEY, *(_records(kv) or [])]
    kv.put((key, b"") for key in keys)
    return keys


@contextmanager
def noting(kv: Write) -> Iterator[Write]:
    """What every writer goes through."""
    if not (count := kv.get([_COUNT_KEY])[0]):
        yield kv
        return
    yield (noted := _Noted(kv))
    if noted.has_dropped or int(count) >= _MOST_WRITES:
        kv.put([(_COUNT_KEY, b"")])
    else:
        record = " ".join(key.hex() for key in noted.keys).encode()
        kv.put([(_record_key(int(count)), record), (_COUNT_KEY, b"%d" % (int(count) + 1))])


class _Noted:
    def __init__(self, kv: Write) -> None:
        self._kv = kv
        self.keys: set[bytes] = set()
        self.has_dropped = False

    def get(self, keys: Sequence[bytes]) -> list[bytes]:
        return self._kv.get(keys)

    def items(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        return self._kv.items(prefix)

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        if not self.has_dropped:
            items = list(items)
            self.keys.update(key for key, _ in items)
        self._kv.put(items)

    def drop(self, prefix: bytes) -> None:
        self.has_dropped = True
        self._kv.drop(prefix)


def _records(kv: Read) -> list[bytes] | None:
    (count,) = kv.get([_COUNT_KEY])
    return list(map(_record_key, range(int(count)))) if count else None


def _record_key(number: int) -> bytes:
    return b"%s%d" % (_COUNT_KEY, number)
