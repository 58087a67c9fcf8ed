"""The three ways to combine integers that every aggregation is built from.

None depends on the order in which events arrive. Each fold has four faces:

- `sweep`, offline. The requests are sorted by key and time, so that each event is visible to a
  range [first, stop) of them. Events come sorted by key, time and tie.
- `condense`, offline. Events come sorted by group, time and tie, and those of a group are visible to the same
  requests. It returns which events to keep and their values, without changing any `sweep`.
- `read`, online. Each cell belongs to one group, and the cells come in any order.
- `compact`, online. It shrinks cells, sorted by group, time and tie, without changing any `read`.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

# What Greatest and Newest give where they saw nothing. As a time it is NaT.
NOTHING = np.iinfo(np.int64).min

# The unit of online state. `slot` is the fold's place in its view, and `pair` the code of the second key.
CELL = np.dtype([("slot", "<i4"), ("pair", "<i4"), ("time", "<i8"), ("tie", "<i8"), ("value", "<i8")])
Cells = NDArray[np.void]


@dataclass(frozen=True)
class _PerTile:
    """A fold that needs one number a tile, whichever events gave it."""

    combine: ClassVar[np.ufunc]
    empty: ClassVar[int]
    width: ClassVar[int] = 1
    keeps_events: ClassVar[bool] = False

    def condense(self, group: Ints, value: Ints) -> tuple[Ints, Ints]:
        starts = np.flatnonzero(run_starts(group))
        return starts, self.combine.reduceat(value, starts)

    def read(self, group: Ints, cells: Cells, groups: int) -> Ints:
        result = np.full(groups, self.empty)
        self.combine.at(result, group, cells["value"])
        return result[:, None]

    def compact(self, group: Ints, cells: Cells) -> tuple[Ints, Cells]:
        starts = np.flatnonzero(run_starts(group, cells["time"]))
        merged = cells.take(starts)
        merged["value"] = self.combine.reduceat(cells["value"], starts)
        merged["tie"] = 0
        kept = merged["value"] != self.empty
        return starts[kept], merged.compress(kept)


@dataclass(frozen=True)
class Total(_PerTile):
    combine = np.add
    empty = 0

    def sweep(self, first: Ints, stop: Ints, value: Ints, requests: int) -> Ints:
        change = np.zeros(requests + 1, np.int64)
        np.add.at(change, first, value)
        np.subtract.at(change, stop, value)
        return np.cumsum(change[:-1])[:, None]


@dataclass(frozen=True)
class Greatest(_PerTile):
    combine = np.maximum
    empty = NOTHING

    def sweep(self, first: Ints, stop: Ints, value: Ints, requests: int) -> Ints:
        # Two blocks of 2**level requests cover a range. best[i] speaks for the block that starts at i,
        # and each round hands it down to its two halves.
        levels = np.frexp(stop - first)[1] - 1
        best = np.full(requests, NOTHING)
        for level in range(levels.max(initial=0), -1, -1):
            block, here = 1 << level, levels == level
            best[block:] = np.maximum(best[block:], best[:-block])
            np.maximum.at(best, first[here], value[here])
            np.maximum.at(best, stop[here] - block, value[here])
        return best[:, None]


@dataclass(frozen=True)
class Newest:
    """The values of the last `width` events, oldest first, padded on the left."""

    width: int
    keeps_events: ClassVar[bool] = True

    def sweep(self, first: Ints, stop: Ints, value: Ints, requests: int) -> Ints:
        # Each request walks back from the newest event that has arrived, past those it cannot see,
        # until it has enough or no older event reaches it.
        event = np.full(requests, -1)
        np.maximum.at(event, first, np.arange(len(first)))
        event = np.maximum.accumulate(event)
        reach = np.append(np.maximum.accumulate(stop), 0)
        result = np.full((requests, self.width), NOTHING)
        request, place = np.arange(requests), np.full(requests, self.width - 1)
        while (walking := (place >= 0) & (reach[event] > request)).any():
            request, event, place = request[walking], event[walking], place[walking]
            seen = (first[event] <= request) & (request < stop[event])
            result[request[seen], place[seen]] = value[event[seen]]
            place -= seen
            event -= 1
        return result

    def condense(self, group: Ints, value: Ints) -> tuple[Ints, Ints]:
        kept = np.flatnonzero(self._places(group) >= 0)
        return kept, value[kept]

    def read(self, group: Ints, cells: Cells, groups: int) -> Ints:
        order = np.lexsort((cells["tie"], cells["time"], group))
        group = group[order]
        place = self._places(group)
        kept = place >= 0
        result = np.full((groups, self.width), NOTHING)
        result[group[kept], place[kept]] = cells["value"][order[kept]]
        return result

    def compact(self, group: Ints, cells: Cells) -> tuple[Ints, Cells]:
        kept = np.flatnonzero(self._places(group) >= 0)
        return kept, cells.take(kept)

    def _places(self, group: Ints) -> Ints:
        return np.arange(self.width, len(group) + self.width) - group.searchsorted(group, "right")


Fold = Total | Greatest | Newest


def run_starts(*keys: Ints) -> NDArray[np.bool_]:
    """Where any of the keys differs from the row before."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts
