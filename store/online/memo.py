"""What a process remembers of the online store between snapshots."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.clock import NEVER
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import Definitions, StoredView
from nextwatch.store.features.folds import Ints
from nextwatch.store.features.vocabulary import Texts, Vocabulary, with_room
from nextwatch.store.online.cells import ViewCells, unpack
from nextwatch.store.online.head import Head, read_changes, read_terms
from nextwatch.store.online.kv import Read

Codes = NDArray[np.int32]

# What a row of folds ends with: the update it was read at, the last that changed it, and when it holds.
_READ, _CHANGED, _SINCE, _UNTIL = range(-4, 0)


class Folded:
    """A shared view's folds by owner code. The features of 500 videos are then one gather from a matrix."""

    def __init__(self, view: ViewCells, update: int) -> None:
        self._unread = np.append(_nothing(view), [0, update, NEVER, 0])
        self._rows = self._unread[None].copy()
        self._lock = threading.Lock()

    def get(self, codes: Codes, update: int, at: int) -> tuple[Ints, NDArray[np.bool_]]:
        """The folds as last read, and which of them may be wrong for this update and time."""
        with self._lock:
            rows = self._grown(codes).take(codes, axis=0)
        is_current = rows[:, _CHANGED] <= np.minimum(rows[:, _READ], update)
        return rows[:, :_READ], ~(is_current & (rows[:, _SINCE] <= at) & (at < rows[:, _UNTIL]))

    def put(self, codes: Codes, folds: Ints, update: int, since: int, until: Ints) -> None:
        with self._lock:
            rows = self._grown(codes)
            rows[codes, :_READ], rows[codes, _READ] = folds, update
            rows[codes, _SINCE], rows[codes, _UNTIL] = since, until

    def change(self, codes: Codes | None, update: int) -> None:
        """None is every owner."""
        with self._lock:
            if codes is None:
                self._rows[:, _CHANGED] = self._unread[_CHANGED] = update
            else:
                self._grown(codes)[codes, _CHANGED] = update

    def _grown(self, codes: Codes) -> Ints:
        self._rows = with_room(self._rows, codes.max(initial=0) + 1, self._unread)
        return self._rows


class Memo:
    """For one build of the store under one set of definitions."""

    def __init__(self, build: str, update: int, definitions: Definitions, vocabulary: Vocabulary) -> None:
        self.build = build
        self.update = update
        self.definitions = definitions
        self.vocabulary = vocabulary
        self.views = {view.name: ViewCells(view) for view in definitions.stored}
        self.folded = {name: Folded(view, update) for name, view in self.views.items() if view.is_shared}
        self._following = threading.Lock()

    def follow(self, kv: Read, head: Head) -> None:
        if head.update <= self.update and head.terms <= len(self.vocabulary):
            return
        with self._following:
            read_terms(kv, head, self.vocabulary)
            if head.update > self.update:
                changes = read_changes(kv, self.update, head.update)
                for number, name in enumerate(self.views):
                    if name in self.folded:
                        owners = None if changes is None else changes[changes[:, 0] == number, 1]
                        self.folded[name].change(owners, head.update)
                self.update = head.update

    def read(self, view: StoredView, features: Sequence[str], keys: Sequence[Texts], at: Ints) -> Columns:
        """For when the store does not answer: videos and channels as last read, and all else as if nothing happened."""
        cells = self.views[view.name]
        if cells.is_shared:
            folds = self.folded[view.name].get(keys[0].codes_in(self.vocabulary), self.update, int(at[0]))[0]
        else:
            folds = _nothing(cells).repeat(len(keys[-1]), axis=0)
        return cells.finish(folds, features, self.vocabulary)


def _nothing(view: ViewCells) -> Ints:
    return view.fold(*unpack([b""]), 1, view.oldest(0))
