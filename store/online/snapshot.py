"""Reading stored features from one consistent state of the online store."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import Definitions, StoredView
from nextwatch.store.features.folds import Ints
from nextwatch.store.features.vocabulary import Texts, Vocabulary, with_room
from nextwatch.store.online.cells import ViewCells, unpack
from nextwatch.store.online.head import Head, read_changes, read_terms
from nextwatch.store.online.kv import Read


@dataclass
class _Folded:
    """A shared view's folds by owner code, good while the same tiles count."""

    oldest: tuple[int, ...]
    known: NDArray[np.bool_]
    values: Ints


class Memo:
    """What a process keeps between snapshots of one build of the store under one set of definitions.

    With it, the features of 500 videos are one gather from a matrix. Only those that an update has
    changed since are read again.
    """

    def __init__(self, build: str, update: int, definitions: Definitions, vocabulary: Vocabulary) -> None:
        self.build = build
        self.update = update
        self.definitions = definitions
        self.vocabulary = vocabulary
        self.views = {view.name: ViewCells(view) for view in definitions.stored}
        self.folded: dict[str, _Folded] = {}
        self.lock = threading.Lock()

    def follow(self, kv: Read, head: Head) -> None:
        with self.lock:
            read_terms(kv, head, self.vocabulary)
            if head.update > self.update:
                changed = read_changes(kv, self.update, head.update)
                if changed is None:
                    self.folded.clear()
                else:
                    for folded in self.folded.values():
                        folded.known[changed[changed < len(folded.known)]] = False
                self.update = head.update


class Snapshot:
    """The state at `head.position`. It answers for one time after `head.horizon`."""

    def __init__(self, kv: Read, head: Head, memo: Memo) -> None:
        self.head = head
        self.definitions = memo.definitions
        self._kv = kv
        self._memo = memo

    def read(self, view: StoredView, features: Sequence[str], keys: Sequence[Texts], at: Ints) -> Columns:
        cells = self._memo.views[view.name]
        oldest = cells.oldest(int(at[0]))
        if cells.is_shared:
            folded = self._fold_shared(cells, keys[0], oldest)
        elif len(keys) == 1:
            folded = self._fold_owners(cells, keys[0], oldest)
        else:
            folded = self._fold_pairs(cells, keys[0], keys[1], oldest)
        return cells.finish(folded, features, self._memo.vocabulary)

    def _fold_owners(self, view: ViewCells, owners: Texts, oldest: tuple[int, ...]) -> Ints:
        distinct, number = _distinct(owners.codes)
        owner, cells = unpack(self._kv.get(view.keys(owners.vocabulary.decode(distinct).tolist())))
        return view.fold(owner, cells, len(distinct), oldest).take(number, axis=0)

    def _fold_pairs(self, view: ViewCells, owners: Texts, others: Texts, oldest: tuple[int, ...]) -> Ints:
        distinct, number = _distinct(owners.codes)
        owner, cells = unpack(self._kv.get(view.keys(owners.vocabulary.decode(distinct).tolist())))
        wanted, row = _distinct((number << 32) + others.codes_in(self._memo.vocabulary))
        pair = (owner << 32) + cells["pair"]
        group = wanted.searchsorted(pair)
        group[np.append(wanted, -1).take(group) != pair] = -1
        return view.fold(group, cells, len(wanted), oldest).take(row, axis=0)

    def _fold_shared(self, view: ViewCells, owners: Texts, oldest: tuple[int, ...]) -> Ints:
        memo = self._memo
        with memo.lock:
            if memo.update != self.head.update:
                # Another thread has moved the memo past this snapshot.
                return self._fold_owners(view, owners, oldest)
            codes = owners.codes_in(memo.vocabulary)
            folded = memo.folded.get(view.view.name)
            if folded is None or folded.oldest != oldest:
                folded = _Folded(oldest, np.zeros(0, bool), np.zeros((0, view.width), np.int64))
                memo.folded[view.view.name] = folded
            folded.known = with_room(folded.known, len(memo.vocabulary), False)
            folded.values = with_room(folded.values, len(memo.vocabulary), 0)
            unknown = codes[~folded.known[codes]]
            if len(unknown):
                folded.values[unknown] = self._fold_owners(view, Texts(unknown, memo.vocabulary), oldest)
                folded.known[unknown] = True
            return folded.values.take(codes, axis=0)


def _distinct(codes: NDArray[np.int32] | Ints) -> tuple[Ints, Ints]:
    """The distinct codes in order, and where each code is among them."""
    if len(codes) == 1:
        return codes.astype(np.int64), np.zeros(1, np.int64)
    return np.unique(codes.astype(np.int64), return_inverse=True)
