"""The one place where text ids become dense integers, and back."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

ABSENT = -1


class Vocabulary:
    """Distinct texts, numbered from 0 in the order they were added. It only ever grows."""

    def __init__(self, terms: Iterable[str] = ()) -> None:
        self._codes: dict[str, int] = {}
        # Each array has room to spare at its end, so that index ABSENT finds the fill value.
        self._terms: NDArray[np.object_] = np.full(1, None)
        self._hashes: NDArray[np.uint64] = np.zeros(1, np.uint64)
        self._translations: WeakKeyDictionary[Vocabulary, NDArray[np.int32]] = WeakKeyDictionary()
        self._growing = threading.Lock()
        self.add(terms)

    def __len__(self) -> int:
        return len(self._codes)

    def terms(self, start: int = 0, stop: int | None = None) -> list[str]:
        terms: list[str] = self._terms[: len(self)][start:stop].tolist()
        return terms

    def add(self, terms: Iterable[str]) -> None:
        with self._growing:
            new = [term for term in dict.fromkeys(terms) if term not in self._codes]
            start, stop = len(self), len(self) + len(new)
            self._terms = with_room(self._terms, stop, None)
            self._terms[start:stop] = new
            self._codes.update(zip(new, range(start, stop), strict=True))

    def encode(self, terms: Sequence[str | None]) -> NDArray[np.int32]:
        """ABSENT for None and for an unknown text."""
        return np.fromiter(map(self._codes.get, terms, repeat(ABSENT)), np.int32, len(terms))  # type: ignore[arg-type]

    def decode(self, codes: NDArray[np.integer[Any]]) -> NDArray[np.object_]:
        return self._terms[codes]

    def translate(self, codes: NDArray[np.int32], target: Vocabulary) -> NDArray[np.int32]:
        """The codes that the same texts have in `target`. A text found once is not looked up again."""
        if target is self:
            return codes
        known = self._translations.get(target)
        if known is None or len(known) <= len(self):
            known = with_room(np.empty(0, np.int32) if known is None else known, len(self), ABSENT)
            self._translations[target] = known
        result = known[codes]
        unseen = result < np.minimum(codes, 0)
        if unseen.any():
            wanted = np.unique(codes[unseen])
            known[wanted] = target.encode(self.decode(wanted).tolist())
            result = known[codes]
        return result

    def hashes(self, codes: NDArray[np.int32]) -> NDArray[np.uint64]:
        """A hash of each text, the same in every vocabulary and process; 0 for ABSENT."""
        known = self._hashes = with_room(self._hashes, len(self), 0)
        wanted = np.unique(codes[(known[codes] == 0) & (codes != ABSENT)])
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
