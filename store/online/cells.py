"""A view's online state: under each first key, a run of cells that its folds read in any order.

A write only appends cells. They are compacted now and then, which changes no value.
"""

import hashlib
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store.clock import MINUTE, NEVER
from nextwatch.store.features.aggregations import Window
from nextwatch.store.features.columns import Columns, texts_from_arrow
from nextwatch.store.features.definitions import StoredView
from nextwatch.store.features.folds import CELL, NOTHING, Cells, Fold, Ints, Total, run_starts
from nextwatch.store.features.layout import Layout
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.specs import digest

# Cells, and the number of the owner that each belongs to.
Owned = tuple[Ints, Cells]

# LMDB's keys end at 511 bytes, and nothing bounds a column of the user's own that serves as a key.
_MAX_KEY_BYTES = 400


class ViewCells(Layout):
    def __init__(self, view: StoredView) -> None:
        super().__init__(view)
        self.prefix = prefix_of(view)
        # Many requests read the same videos and channels, and few the same user. Their values are worth
        # remembering, unless the windows move all the time.
        is_steady = all(slot.window is None or slot.window.tile >= MINUTE for slot in self.slots)
        self.is_shared = is_steady and len(view.keys) == 1 and view.keys[0].name != "user_id"
        self.has_pairs = len(view.keys) == 2
        self.is_total = np.array([isinstance(slot.fold, Total) for slot in self.slots])
        self.holds_text = np.array([self.is_text(slot.feature) for slot in self.slots])

        self._windows = np.array([slot.window or (0, 1) for slot in self.slots]).T

        edges = [0, *accumulate(slot.fold.width for slot in self.slots)]
        self.width = edges[-1]
        spans = list(zip(self.slots, pairwise(edges), strict=True))
        self._columns: dict[str, slice] = {}
        for slot, (start, stop) in spans:
            self._columns[slot.feature] = slice(self._columns.get(slot.feature, slice(start, 0)).start, stop)
        # Slots with the same fold are read in one call.
        self._folds: list[tuple[Fold, Ints, int, Ints]] = []
        for fold in dict.fromkeys(slot.fold for slot in self.slots):
            same = np.array([slot.fold == fold for slot in self.slots])
            columns = np.concatenate([np.arange(*span) for slot, span in spans if slot.fold == fold])
            self._folds.append((fold, np.where(same, np.cumsum(same) - 1, -1), int(same.sum()), columns))

    def keys(self, owners: Sequence[str | None]) -> list[bytes]:
        keys = [f"{self.prefix}{owner or ''}".encode() for owner in owners]
        return [key if len(key) <= _MAX_KEY_BYTES else _shortened(key) for key in keys]

    def oldest(self, at: int) -> tuple[int, ...]:
        """For each slot, the earliest cell time that counts at `at`."""
        return tuple(NOTHING if slot.window is None else slot.window.oldest(at) for slot in self.slots)

    def fold(self, group: Ints, cells: Cells, groups: int, oldest: Sequence[int]) -> Ints:
        """Each group's folds side by side: shape (groups, width). Cells of a negative group are ignored."""
        slot = cells["slot"]
        counted = (cells["time"] >= np.array(oldest).take(slot)) & (group >= 0)
        folded = np.empty((groups, self.width), np.int64)
        for fold, places, count, columns in self._folds:
            place = places.take(slot)
            own = np.flatnonzero(counted & (place >= 0))
            result = fold.read(group.take(own) * count + place.take(own), cells.take(own), groups * count)
            folded[:, columns] = result.reshape(groups, len(columns))
        return folded

    def first_expiry(self, owner: Ints, cells: Cells, owners: int, at: int) -> Ints:
        """For each owner, the first time after `at` at which one of its cells stops counting."""
        first = np.full(owners, NEVER)
        if self._windows[0].any():
            window = Window(*self._windows.take(cells["slot"], axis=1))
            expiry = window.expiry(cells["time"])
            np.minimum.at(first, owner, np.where((window.length > 0) & (expiry > at), expiry, NEVER))
        return first

    def finish(self, folded: Ints, features: Sequence[str], vocabulary: Vocabulary) -> Columns:
        return {name: self.features[name].finish(folded[:, self._columns[name]], vocabulary) for name in features}

    def from_events(self, selected: pa.Table, vocabulary: Vocabulary, at: int) -> tuple[list[str], Owned]:
        """The owners in a sorted result of `select`, and the cells that still count at `at` or later."""
        owners = texts_from_arrow(selected["key0"])
        owner = owners.codes.astype(np.int64)
        pair = texts_from_arrow(selected["key1"], vocabulary).codes if self.has_pairs else np.zeros_like(owner)
        happened, tie = selected["_happened"].to_numpy(), selected["_tie"].to_numpy()
        pieces = []
        for number, (slot, part) in enumerate(zip(self.slots, self.parts(selected, vocabulary), strict=True)):
            time = happened[part.events]
            if not slot.fold.keeps_events:
                time = slot.window.tile_start(time) if slot.window else np.zeros_like(time)
            cells = np.empty(len(time), CELL)
            cells["slot"], cells["pair"], cells["time"] = number, pair[part.events], time
            cells["tie"], cells["value"] = tie[part.events] + part.step, part.value
            pieces.append(self._compact_slot(number, owner[part.events], cells, at))
        return owners.vocabulary.terms(), _concatenate(pieces)

    def recode(self, cells: Cells, codes: NDArray[np.int32]) -> None:
        """Change the cells from the codes of one vocabulary to `codes`, those of the same texts in another."""
        if self.has_pairs:
            cells["pair"] = codes.take(cells["pair"])
        if self.holds_text.any():
            texts = np.flatnonzero(self.holds_text.take(cells["slot"]) & (cells["value"] >= 0))
            cells["value"][texts] = codes.take(cells["value"][texts])

    def compact(self, owner: Ints, cells: Cells, at: int) -> Owned:
        order = np.lexsort((cells["tie"], cells["time"], owner << 32 | cells["pair"], cells["slot"]))
        owner, cells = owner.take(order), cells.take(order)
        edges = cells["slot"].searchsorted(np.arange(len(self.slots) + 1))
        spans = enumerate(slice(*edge) for edge in pairwise(edges))
        return _concatenate([self._compact_slot(slot, owner[span], cells[span], at) for slot, span in spans])

    def _compact_slot(self, number: int, owner: Ints, cells: Cells, at: int) -> Owned:
        _, fold, window = self.slots[number]
        if window:
            live = np.flatnonzero(cells["time"] >= window.oldest(at))
            owner, cells = owner.take(live), cells.take(live)
        if not len(cells):
            return owner, cells
        kept, cells = fold.compact(np.cumsum(run_starts(owner, cells["pair"])), cells)
        return owner.take(kept), cells


def prefix_of(view: StoredView) -> str:
    """A changed view gets another, and so is built anew."""
    return digest(view.model_dump(mode="json"))


def unpack(values: Sequence[bytes]) -> Owned:
    counts = [len(value) // CELL.itemsize for value in values]
    return np.arange(len(values)).repeat(counts), np.frombuffer(b"".join(values), CELL)


def pack(owner: Ints, cells: Cells, owners: int) -> list[bytes]:
    content = cells.take(owner.argsort(kind="stable")).tobytes()
    ends = np.cumsum(np.bincount(owner, minlength=owners)) * CELL.itemsize
    return [content[start:stop] for start, stop in pairwise([0, *ends.tolist()])]


def _shortened(key: bytes) -> bytes:
    """Longer than any key that is kept whole, so it equals none of them."""
    return key[:_MAX_KEY_BYTES] + hashlib.sha256(key).digest()


def _concatenate(pieces: Sequence[Owned]) -> Owned:
    # Joining the bytes is many times faster than NumPy's handling of structured types.
    cells = np.frombuffer(bytearray().join(cells.tobytes() for _, cells in pieces), CELL)
    return np.concatenate([owner for owner, _ in pieces]), cells
