"""The one place where text ids become dense integers, and back."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store import pacing

ABSENT = -1

# One call into a dict holds the interpreter until it ends, and a server loads models while it answers.
CHUNK = 4096


class _Edition:
    """Stands for a vocabulary until one of its terms is replaced."""


class _Translation(NamedTuple):
    """For each of the first `ours` terms of one vocabulary, its code if it is among the first `theirs` of another."""

    table: NDArray[np.int32]
    ours: int
    theirs: int

    def inverse(self) -> _Translation:
        # Another thread may be filling in later terms.
        codes = self.table[: self.ours].copy()
        shared = np.flatnonzero((codes >= 0) & (codes < self.theirs))
        table = np.full(self.theirs + 1, ABSENT, np.int32)
        table[codes[shared]] = shared
        return _Translation(table, self.theirs, self.ours)


class Vocabulary:
    """Distinct texts, numbered from 0 in the order they were added."""

    def __init__(self, terms: Iterable[str] = ()) -> None:
        self._codes: dict[str, int] = {}
        self._size = 0
        # Each array has room to spare at its end, so that index ABSENT finds the fill value.
        self._terms: NDArray[np.object_] = np.full(1, None)
        self._hashes: NDArray[np.uint64] = np.zeros(1, np.uint64)
        self._translations: WeakKeyDictionary[_Edition, _Translation] = WeakKeyDictionary()
        self._edition = _Edition()
        self._arrow: pa.Array | None = None
        self._growing = threading.Lock()
        self.add(terms)

    def __len__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[type[Vocabulary], tuple[list[str]]]:
        """How it travels to another process of a cluster."""
        return Vocabulary, (self.terms(),)

    def terms(self, start: int = 0, stop: int | None = None) -> list[str]:
        terms: list[str] = self._terms[: len(self)][start:stop].tolist()
        return terms

    def to_arrow(self) -> pa.Array:
        """Every term. It is kept, since taking from it is far quicker than decoding."""
        known = pa.array([], pa.string()) if self._arrow is None else self._arrow
        if starts := range(len(known), len(self), CHUNK):
            pieces = [pa.array(self.terms(start, start + CHUNK), pa.string()) for start in starts]
            known = self._arrow = pa.concat_arrays([known, *pieces])
        return known

    def add(self, terms: Iterable[str]) -> None:
        terms = iter(terms)
        while chunk := dict.fromkeys(islice(terms, CHUNK)):
            with self._growing:
                new = [term for term in chunk if term not in self._codes]
                start, stop = len(self), len(self) + len(new)
                self._terms = with_room(self._terms, stop, None)
                self._terms[start:stop] = new
                self._codes.update(zip(new, range(start, stop), strict=True))
                self._size = stop
            pacing.give_way()

    def replace(self, terms: Mapping[int, str]) -> None:
        """Give codes that nothing uses any more other texts."""
        with self._growing:
            self._hashes = with_room(self._hashes, len(self), 0)
            for code, term in terms.items():
                if (old := self._terms[code]) != term:
                    self._codes[term], self._terms[code], self._hashes[code] = code, term, 0
                    del self._codes[old]
            self._edition, self._translations, self._arrow = _Edition(), WeakKeyDictionary(), None

    def encode(self, terms: Sequence[str | None]) -> NDArray[np.int32]:
        """ABSENT for None and for an unknown text."""
        if len(terms) > CHUNK:
            return np.concatenate([self.encode(terms[at : at + CHUNK]) for at in range(0, len(terms), CHUNK)])
        pacing.give_way()
        return np.fromiter(map(self._codes.get, terms, repeat(ABSENT)), np.int32, len(terms))  # type: ignore[arg-type]

    def decode(self, codes: NDArray[np.integer[Any]]) -> NDArray[np.object_]:
        return self._terms[codes]

    def translate(self, codes: NDArray[np.int32], target: Vocabulary) -> NDArray[np.int32]:
        """The codes that the same texts have in `target`. Only what either has gained since is looked up."""
        if target is self:
            return codes
        translations, edition = self._translations, target._edition
        known = translations.get(edition)
        if known is None or known.ours != self._size or known.theirs != target._size:
            known = translations[edition] = self._caught_up(known or self._first_translation(target), target)
        return known.table.take(codes)

    def _first_translation(self, target: Vocabulary) -> _Translation:
        """What was looked up in the other direction is not looked up again."""
        back = target._translations.get(self._edition)
        return back.inverse() if back else _Translation(np.empty(0, np.int32), 0, 0)

    def _caught_up(self, known: _Translation, target: Vocabulary) -> _Translation:
        size, target_size = self._size, target._size
        table, ours, theirs = with_room(known.table, size, ABSENT), known.ours, known.theirs
        if size - ours + target_size - theirs > min(size, target_size):
            # Going through the smaller one whole is less work.
            ours, theirs = (0, target_size) if size <= target_size else (size, 0)
        table[ours:size] = target.encode(self.terms(ours, size))
        found = self.encode(target.terms(theirs, target_size))
        shared = np.flatnonzero((found >= 0) & (found < size))
        table[found[shared]] = shared + theirs
        return _Translation(table, size, target_size)

    def hashes(self, codes: NDArray[np.int32]) -> NDArray[np.uint64]:
        """A hash of each text, the same in every vocabulary and process; 0 for ABSENT."""
        known = self._hashes = with_room(self._hashes, len(self), 0)
        hashes = known[codes]
        if not (unknown := (hashes == 0) & (codes != ABSENT)).any():
            return hashes
        wanted = np.unique(codes[unknown])
        digests = (hashlib.blake2b(term.encode(), digest_size=8).digest() for term in self.decode(wanted))
        known[wanted] = np.frombuffer(b"".join(digests), "<u8")
        return known[codes]


def with_room(array: NDArray[Any], size: int, fill: object) -> NDArray[Any]:
    """`array`, or a longer copy of it, with more than `size` rows."""
    if len(array) > size:
        return array
    grown = np.full((max(size + 1, len(array) * 3 // 2), *array.shape[1:]), fill, array.dtype)
    grown[: len(array)] = array
    return grown


@dataclass(frozen=True, slots=True)
class Texts:
    """A column of texts, shape (rows,), or of lists of texts, shape (rows, width). ABSENT is missing."""

    codes: NDArray[np.int32]
    vocabulary: Vocabulary

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> Texts:
        vocabulary = Vocabulary(text for text in texts if text is not None)
        return cls(vocabulary.encode(texts), vocabulary)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Texts:
        return Texts(self.codes[rows], self.vocabulary)

    @property
    def ndim(self) -> int:
        return self.codes.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def decode(self) -> NDArray[np.object_]:
        return self.vocabulary.decode(self.codes)

    def codes_in(self, vocabulary: Vocabulary) -> NDArray[np.int32]:
        return self.vocabulary.translate(self.codes, vocabulary)
