import numpy as np
import pytest

from nextwatch.store.features.folds import CELL, NOTHING, Greatest, Newest, Total

# Each fold, and what it makes of a list of values in the order that they happened.
FOLDS = [
    (Total(), lambda values: [sum(values)]),
    (Greatest(), lambda values: [max(values, default=NOTHING)]),
    (Newest(1), lambda values: [NOTHING, *values][-1:]),
    (Newest(3), lambda values: ([NOTHING] * 3 + values)[-3:]),
]
pytestmark = pytest.mark.parametrize(("fold", "plainly"), FOLDS, ids=[repr(fold) for fold, _ in FOLDS])


def test_a_sweep_gives_each_request_the_events_whose_range_holds_it(fold, plainly):
    random = np.random.default_rng(0)
    for _ in range(200):
        requests, events = random.integers(1, 40), random.integers(0, 20)
        first = random.integers(0, requests, events)
        stop, value = random.integers(first + 1, requests + 1), random.integers(-9, 9, events)
        expected = [plainly(value[(first <= n) & (n < stop)].tolist()) for n in range(requests)]
        assert fold.sweep(first, stop, value, requests).tolist() == expected


def test_a_read_depends_on_neither_order_nor_compaction_as_cells_expire(fold, plainly):
    random = np.random.default_rng(0)
    for _ in range(200):
        size = random.integers(1, 30)
        group, cells = random.integers(0, 3, size), np.zeros(size, CELL)
        cells["time"], cells["value"] = random.integers(0, 4, size), random.integers(-3, 4, size)
        cells["tie"] = random.permutation(size)
        order = np.lexsort((cells["tie"], cells["time"], group))
        kept, compacted = fold.compact(group[order], cells[order])
        oldest = random.integers(0, 4)
        live = order[cells["time"][order] >= oldest]
        expected = [plainly(cells["value"][live][group[live] == n].tolist()) for n in range(3)]
        for groups, stored in (group, cells), (group[order][kept], compacted):
            counted = stored["time"] >= oldest
            assert fold.read(groups[counted], stored[counted], 3).tolist() == expected
