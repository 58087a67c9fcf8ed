"""Removing the terms that nothing in the online store uses any more, such as an erased user's search words.

Each keeps its code under a blank text, so what processes remember by code stays good.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.folds import CELL
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.online.cells import ViewCells
from nextwatch.store.online.head import term_records
from nextwatch.store.online.kv import KeyValues, Read, Write

_CODES_KEY, _COUNT_KEY = b"~forgotten", b"~forgotten count"
_KEYS_TOGETHER = 1000


class Unused:
    """The terms that a pass over the store finds no use of. Writes go on meanwhile, so `forget` looks again."""

    def __init__(self, store: KeyValues, views: Sequence[ViewCells], vocabulary: Vocabulary, terms: int) -> None:
        """Only the first `terms` are looked for."""
        self._views = views
        self._is_unused = np.ones(terms, bool)
        with store.reading() as kv:
            self._spare(_forgotten(kv))
            for view in views:
                self._spare_cells(view, (value for _, value in kv.items(view.prefix.encode())))
        for view in views:
            for codes in self._chunks(view):
                # A read of its own each, which no write can cut short.
                with store.reading() as kv:
                    self._spare_owners(kv, view, vocabulary, codes)

    def forget(self, kv: Write, vocabulary: Vocabulary, written: Sequence[bytes]) -> None:
        """`written` has the keys written since the pass began."""
        for view in self._views:
            prefix = view.prefix.encode()
            if self._is_unused.any():
                self._spare_cells(view, kv.get([key for key in written if key.startswith(prefix)]))
            for codes in self._chunks(view):
                self._spare_owners(kv, view, vocabulary, codes)
        if len(new := np.flatnonzero(self._is_unused)):
            _blank(vocabulary, new)
            every = np.append(_forgotten(kv), new).astype("<i4")
            kv.put(term_records(vocabulary, int(new[0])))
            kv.put([(_CODES_KEY, every.tobytes()), (_COUNT_KEY, b"%d" % len(every))])

    def _spare(self, codes: NDArray[np.integer]) -> None:
        self._is_unused[codes[(codes >= 0) & (codes < len(self._is_unused))]] = False

    def _spare_cells(self, view: ViewCells, values: Iterable[bytes]) -> None:
        is_pair, holds_text, values = view.has_pairs, view.holds_text.any(), iter(values)
        while (is_pair or holds_text) and (chunk := list(islice(values, _KEYS_TOGETHER))):
            cells = np.frombuffer(b"".join(chunk), CELL)
            if holds_text:
                self._spare(cells["value"][view.holds_text[cells["slot"]]])
            if is_pair:
                self._spare(cells["pair"])

    def _chunks(self, view: ViewCells) -> Iterator[NDArray[np.intp]]:
        """The codes that might be the view's owners. Only a shared view's have codes."""
        codes = np.flatnonzero(self._is_unused & view.is_shared)
        return (codes[start : start + _KEYS_TOGETHER] for start in range(0, len(codes), _KEYS_TOGETHER))

    def _spare_owners(self, kv: Read, view: ViewCells, vocabulary: Vocabulary, codes: NDArray[np.intp]) -> None:
        states = kv.get(view.keys(vocabulary.decode(codes).tolist()))
        self._spare(codes[np.fromiter(map(bool, states), bool, len(codes))])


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
