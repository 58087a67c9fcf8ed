"""Reading and writing owners' cells. They are one value, unless an owner has too many pairs to read them all.

Its cells are then in buckets by the second key, and its own value only says so.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.folds import CELL, Ints
from nextwatch.store.online.cells import Owned, ViewCells, pack, unpack
from nextwatch.store.online.kv import Read, Write

_NEVER_COMPACTED_BELOW = 16 * CELL.itemsize
# A value of this size takes about as long to read as 500 buckets do.
_MOST_BYTES = 2**20
_BUCKETS = 2**14
# It is a cell, and one that uses no term, for whatever goes through all of a view's values.
_IN_BUCKETS = np.array([(0, -1, 0, 0, -1)], CELL).tobytes()


def read(kv: Read, view: ViewCells, owners: Sequence[str], asking: Ints, pairs: NDArray[np.int32] | None) -> Owned:
    """At least the cells that some rows need: each is `asking` for an owner, and for a pair if the view has them."""
    keys = view.keys(owners)
    values = kv.get(keys)
    if pairs is not None and _IN_BUCKETS in values:
        asking, pairs = np.broadcast_arrays(asking, pairs)
        for number in [number for number, value in enumerate(values) if value == _IN_BUCKETS]:
            buckets = np.unique(pairs[asking == number] % _BUCKETS)
            values[number] = b"".join(kv.get(_bucket_keys(keys[number], buckets)))
    return unpack(values)


def append(kv: Write, view: ViewCells, owners: Sequence[str], owned: Owned, at: int) -> None:
    """Cells that no longer count at `at` may be dropped."""
    keys = view.keys(owners)
    old = kv.get(keys)
    new = _grown(view, [b"" if was == _IN_BUCKETS else was for was in old], owned, at)
    for number, value in enumerate(new if view.has_pairs else ()):
        if old[number] == _IN_BUCKETS or len(value) > _MOST_BYTES:
            cells, new[number] = np.frombuffer(value, CELL), _IN_BUCKETS
            buckets, bucket = np.unique(cells["pair"] % _BUCKETS, return_inverse=True)
            own = _bucket_keys(keys[number], buckets)
            kv.put(zip(own, _grown(view, kv.get(own), (bucket, cells), at), strict=True))
    kv.put((key, now) for key, was, now in zip(keys, old, new, strict=True) if now != was)


def clear(kv: Write, view: ViewCells, owners: Sequence[str]) -> None:
    keys = view.keys(owners)
    for key, value in zip(keys, kv.get(keys), strict=True):
        if value == _IN_BUCKETS:
            buckets = _bucket_keys(key, np.arange(_BUCKETS))
            kv.put((bucket, b"") for bucket, cells in zip(buckets, kv.get(buckets), strict=True) if cells)
    kv.put((key, b"") for key in keys)


def _grown(view: ViewCells, old: Sequence[bytes], owned: Owned, at: int) -> list[bytes]:
    new = [was + added for was, added in zip(old, pack(*owned, len(old)), strict=True)]
    # Compacting only when a value's size passes a power of two spares most writes, and at most doubles it.
    due = [
        number
        for number, (was, now) in enumerate(zip(old, new, strict=True))
        if was and len(now) >= _NEVER_COMPACTED_BELOW and len(now).bit_length() > len(was).bit_length()
    ]
    if due:
        compacted = view.compact(*unpack([new[number] for number in due]), at)
        for number, value in zip(due, pack(*compacted, len(due)), strict=True):
            new[number] = value
    return new


def _bucket_keys(key: bytes, buckets: Ints) -> list[bytes]:
    """No text has the byte 255, and a shortened key has another length, so these are no owner's own."""
    return [b"%b\xff%04x" % (key, bucket) for bucket in buckets.tolist()]
