"""Removing the terms that nothing in the online store uses any more, such as an erased user's search words.

Each keeps its code under a blank text, so what processes remember by code stays good.
"""

from collections.abc import Iterator
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.online.cells import ViewCells, unpack
from nextwatch.store.online.head import term_records
from nextwatch.store.online.kv import Read, Write

_CODES_KEY, _COUNT_KEY = b"~forgotten", b"~forgotten count"
_KEYS_TOGETHER = 10_000


def forget_unused(kv: Write, views: list[ViewCells], vocabulary: Vocabulary) -> None:
    unused = np.ones(len(vocabulary), bool)
    known = _forgotten(kv)
    for codes in (known, *(codes for view in views for codes in _in_cells(kv, view))):
        unused[codes[codes >= 0]] = False
    for view in views:
        if view.is_shared:
            unused[list(_owners(kv, view, vocabulary, np.flatnonzero(unused)))] = False
    if len(new := np.flatnonzero(unused)):
        _blank(vocabulary, new)
        every = np.append(known, new).astype("<i4")
        kv.put(
            [*term_records(vocabulary, int(new[0])), (_CODES_KEY, every.tobytes()), (_COUNT_KEY, b"%d" % len(every))]
        )


def follow(kv: Read, vocabulary: Vocabulary, done: int) -> int:
    """Blank in `vocabulary` the terms forgotten after the first `done`, and return how many there are in all."""
    count = int(kv.get([_COUNT_KEY])[0] or 0)
    if count > done:
        codes = _forgotten(kv)[done:]
        _blank(vocabulary, codes[codes < len(vocabulary)])
    return count


def _forgotten(kv: Read) -> NDArray[np.int32]:
    return np.frombuffer(kv.get([_CODES_KEY])[0], "<i4")


def _blank(vocabulary: Vocabulary, codes: NDArray[np.integer]) -> None:
    # Importing trims control characters, so no real term starts with one.
    vocabulary.replace({code: f"\0{code}" for code in codes.tolist()})


def _in_cells(kv: Write, view: ViewCells) -> Iterator[NDArray[np.integer]]:
    is_pair = len(view.view.keys) == 2
    if not (view.holds_text.any() or is_pair):
        return
    items = kv.items(view.prefix.encode())
    while chunk := dict(islice(items, _KEYS_TOGETHER)):
        cells = unpack(list(chunk.values()))[1]
        yield np.unique(cells["value"][view.holds_text[cells["slot"]]])
        if is_pair:
            yield np.unique(cells["pair"])


def _owners(kv: Read, view: ViewCells, vocabulary: Vocabulary, codes: NDArray[np.intp]) -> Iterator[int]:
    """Those of the codes that have state in the view."""
    for start in range(0, len(codes), _KEYS_TOGETHER):
        chunk = codes[start : start + _KEYS_TOGETHER]
        yield from compress(chunk.tolist(), kv.get(view.keys(vocabulary.decode(chunk).tolist())))
