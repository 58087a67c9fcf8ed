"""Reading stored features from one consistent state of the online store."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import StoredView
from nextwatch.store.features.folds import Ints
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.online.cells import Owned, ViewCells
from nextwatch.store.online.head import Head, read_changes
from nextwatch.store.online.kv import Read
from nextwatch.store.online.memo import Memo
from nextwatch.store.online.owners import read


class Snapshot:
    """The state at `head.position`. It answers for one time after `head.horizon`."""

    def __init__(self, kv: Read, head: Head, memo: Memo) -> None:
        self.head = head
        self.definitions = memo.definitions
        self.memo = memo
        self._kv = kv
        # Whether a read of features is waiting for the key-value store, or has failed there.
        self.is_reading = False

    def read(self, view: StoredView, features: Sequence[str], keys: Sequence[Texts], at: Ints) -> Columns:
        cells = self.memo.views[view.name]
        if cells.is_shared:
            folded = self._fold_shared(cells, keys[0], int(at[0]))
        elif len(keys) == 1:
            folded = self._fold_owners(cells, keys[0], int(at[0]))
        else:
            folded = self._fold_pairs(cells, keys[0], keys[1], int(at[0]))
        return cells.finish(folded, features, self.memo.vocabulary)

    def changed_since(self, earlier: Head | None) -> Texts:
        """At least the videos, channels and other shared owners whose state has changed; at most every term."""
        is_same = earlier is not None and (earlier.build, earlier.prefixes) == (self.head.build, self.head.prefixes)
        changes = read_changes(self._kv, earlier.update, self.head.update) if earlier and is_same else None
        codes = np.arange(self.head.terms, dtype=np.int32) if changes is None else np.unique(changes[:, 1])
        return Texts(codes, self.memo.vocabulary)

    def _cells(self, view: ViewCells, owners: Texts, pairs: NDArray[np.int32] | None = None) -> tuple[Owned, int, Ints]:
        """The cells of the distinct owners, how many those are, and which of them each row has."""
        distinct, number = _distinct(owners.codes)
        texts, self.is_reading = owners.vocabulary.decode(distinct).tolist(), True
        owned, self.is_reading = read(self._kv, view, texts, number, pairs), False
        return owned, len(distinct), number

    def _fold_owners(self, view: ViewCells, owners: Texts, at: int) -> Ints:
        owned, count, number = self._cells(view, owners)
        return view.fold(*owned, count, view.oldest(at)).take(number, axis=0)

    def _fold_pairs(self, view: ViewCells, owners: Texts, others: Texts, at: int) -> Ints:
        pairs = others.codes_in(self.memo.vocabulary)
        (owner, cells), _, number = self._cells(view, owners, pairs)
        wanted, row = _distinct((number << 32) + pairs)
        # A busy user has far more cells than any request wants. The low bits of their codes sift out most of them.
        is_near = np.zeros(2**16, bool)
        is_near[wanted.astype(np.uint16)] = True
        near = np.flatnonzero(is_near.take(cells["pair"].astype(np.uint16)))
        owner, cells = owner.take(near), cells.take(near)
        pair = (owner << 32) + cells["pair"]
        group = wanted.searchsorted(pair)
        group[np.append(wanted, -1).take(group) != pair] = -1
        return view.fold(group, cells, len(wanted), view.oldest(at)).take(row, axis=0)

    def _fold_shared(self, view: ViewCells, owners: Texts, at: int) -> Ints:
        remembered, codes = self.memo.folded[view.view.name], owners.codes_in(self.memo.vocabulary)
        folded, is_stale = remembered.get(codes, self.head.update, at)
        # An owner that the vocabulary lacks has no cells, and the row that it got says so.
        if len(stale := np.flatnonzero(is_stale & (codes >= 0))):
            owned, count, number = self._cells(view, owners[stale])
            folded[stale] = read = view.fold(*owned, count, view.oldest(at)).take(number, axis=0)
            remembered.put(codes[stale], read, self.head.update, at, view.first_expiry(*owned, count, at)[number])
        return folded


def _distinct(codes: NDArray[np.int32] | Ints) -> tuple[Ints, Ints]:
    """The distinct codes in order, and where each code is among them."""
    if len(codes) == 1:
        return codes.astype(np.int64), np.zeros(1, np.int64)
    return np.unique(codes.astype(np.int64), return_inverse=True)
