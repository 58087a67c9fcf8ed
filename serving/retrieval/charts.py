"""The top videos by some key, overall and in each language, kept current a few videos at a time."""

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.catalogue import Catalogue, Mask, Rows
from nextwatch.store.features.vocabulary import with_room
from nextwatch.store.models.top import best

Keys = NDArray[np.float64]

_DEPTH = 2000


class Chart:
    """A video whose key is missing is not on it. A language is its code in the catalogue, or None for all.

    One thread at a time updates it, while any number read.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._keys = np.full(1, np.nan)
        # The best rows, and a key that no row outside them passes.
        self._tops: dict[int | None, tuple[Rows, float]] = {}

    def update(self, rows: Rows, keys: Keys) -> None:
        """Give distinct rows new keys."""
        self._keys = with_room(self._keys, self._catalogue.size, np.nan)
        self._keys[rows] = keys
        is_given = np.zeros(len(self._keys), bool)
        is_given[rows] = True
        rows, tops = rows[keys == keys], {}
        languages = self._catalogue.values("language").array[rows]
        for language in {None, *self._tops, *np.flatnonzero(np.bincount(languages + 1)[1:]).tolist()}:
            top, floor = self._tops.get(language, (rows[:0], -np.inf))
            rising = rows if language is None else rows[languages == language]
            top, floor = self._cut(np.append(top[~is_given[top]], rising), _DEPTH, language, floor)
            # If many have sunk, others that are not listed may now be ahead of them.
            is_thin = len(top) < _DEPTH // 2 and floor > -np.inf
            tops[language] = self._cut(self._everything(), _DEPTH, language) if is_thin else (top, floor)
        self._tops = tops

    def top(self, count: int, language: int | None = None, allowed: Mask | None = None) -> Rows:
        """Best first; fewer than `count` only if there are no more."""
        rows, floor = self._tops.get(language, (np.empty(0, np.int32), -np.inf))
        if allowed is not None:
            rows = rows[allowed.take(rows, mode="clip")]
        if len(rows) >= count or floor == -np.inf:
            return rows[:count]
        rows = self._everything()
        return self._cut(rows if allowed is None else rows[allowed.take(rows, mode="clip")], count, language)[0]

    def _everything(self) -> Rows:
        return np.flatnonzero(self._keys == self._keys).astype(np.int32)

    def _cut(self, rows: Rows, count: int, language: int | None, floor: float = -np.inf) -> tuple[Rows, float]:
        """The best of these rows that reach the floor, and the floor under those."""
        kept = self._keys[rows] >= floor
        if language is not None:
            kept &= self._catalogue.values("language").array[rows] == language
        rows = rows[kept][best(self._keys[rows[kept]], count + 1)]
        return rows[:count], self._keys[rows[-1]] if len(rows) > count else floor
