"""Sharing one pass of a causal encoder between the many labels whose histories overlap.

Every label has its own history from the store. It reads a later label's window only at a place where that
window so far equals the end of its own history. So it never sees what the store would not have given it,
whether watches were tied, overlapped or arrived late.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.folds import run_starts

Rows = NDArray[np.intp]

_CHUNK_ROWS = 50_000
# A batch has windows of about one length, so that little of it is padding.
_LENGTH_STEP = 16


class Windowed(NamedTuple):
    """Encode the last `length` items of the histories of `ends`. `rows[i]` reads `window[i]` at `place[i]`."""

    ends: Rows
    length: int
    rows: Rows
    window: Rows
    place: Rows

    def part(self, number: int, count: int) -> "Windowed":
        """Every `count`th window from that one on, or the last if there are too few."""
        if count == 1:
            return self
        number = min(number, len(self.ends) - 1)
        own = self.window % count == number
        return Windowed(
            self.ends[number::count], self.length, self.rows[own], self.window[own] // count, self.place[own]
        )


class Windows:
    def __init__(self, users: NDArray[np.int32], items: NDArray[np.int32], gaps: NDArray[np.float32]) -> None:
        """Rows are in time order. `items` are 0 for padding, and `gaps` has their shape."""
        self._width = width = items.shape[1]
        self._order = order = users.argsort(kind="stable")
        self._lengths = np.count_nonzero(items, axis=1)[order]
        starts = run_starts(users[order].astype(np.int64))
        self._user = starts.cumsum() - 1

        # How many items each history has moved on from the user's one before; all of them if it does not continue it.
        shifts = np.full(len(order), width)
        following = np.flatnonzero(~starts)
        for chunk in np.array_split(following, len(following) // _CHUNK_ROWS + 1):
            shifts[chunk] = _shifts(items, gaps.view(np.int32), order[chunk - 1], order[chunk])
        moved, last = shifts.cumsum(), np.roll(starts, -1)
        self._behind = moved[last][self._user] - moved
        self._is_long = self._behind[starts] >= width

    def cut(self, random: np.random.Generator) -> Rows:
        """Where each window starts among the rows sorted by user. Long histories are cut elsewhere each time."""
        phases = random.integers(self._width, size=len(self._is_long)) * self._is_long
        return np.flatnonzero(run_starts(self._user, (self._behind + phases[self._user]) // self._width))

    def ends(self, random: np.random.Generator) -> Rows:
        """Rows whose histories hold each watch about once."""
        return self._order[np.append(self.cut(random)[1:], len(self._order)) - 1]

    def batches(self, labels: int, random: np.random.Generator) -> Iterator[Windowed]:
        """Every row once, in batches of about `labels`."""
        starts = self.cut(random)
        counts = np.diff(starts, append=len(self._order))
        ends = starts + counts - 1
        lengths = np.maximum(self._lengths[ends], self._behind[starts] - self._behind[ends] + 1)
        order = np.lexsort((random.random(len(starts)), (self._width - lengths) // _LENGTH_STEP))
        batches = np.split(order, np.flatnonzero(run_starts((counts[order].cumsum() - 1) // labels))[1:])
        for number in random.permutation(len(batches)):
            chosen = batches[number]
            window = np.repeat(np.arange(len(chosen)), counts[chosen])
            rows = np.arange(len(window)) + (ends[chosen] + 1 - counts[chosen].cumsum())[window]
            length = int(lengths[chosen].max())
            place = length - 1 - (self._behind[rows] - self._behind[ends[chosen]][window])
            yield Windowed(self._order[ends[chosen]], length, self._order[rows], window, place)


def _shifts(items: NDArray[Any], gaps: NDArray[Any], earlier: Rows, later: Rows) -> Rows:
    width = items.shape[1]
    shifts, pending = np.full(len(later), width), np.arange(len(later))
    for shift in sorted(range(width), key=lambda shift: shift != 1):
        before, after = earlier[pending], later[pending]
        same = (items[before, shift:] == items[after, : width - shift]).all(axis=1)
        # The gap before a window's first item is unknown.
        same &= (gaps[before, shift + 1 :] == gaps[after, 1 : width - shift]).all(axis=1)
        shifts[pending[same]] = shift
        pending = pending[~same]
    return shifts
