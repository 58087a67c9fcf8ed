"""LightGBM's trees, evaluated for all candidates at once.

Walking a tree row by row spends most of its time on mispredicted branches. Here a set of rows is one bit a row: each
distinct split is tested once, and the sets flow down every tree together, a level at a time.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.errors import NextwatchError

# More rows at a time would leave the processor's cache.
_CHUNK_ROWS = 512
# LightGBM's `decision_type` has these bits.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8


class _Split(NamedTuple):
    """A row goes left if its number is at most `test`, or its category is in it."""

    column: int
    test: float | tuple[int, ...]
    missing_left: bool


class _Tree(NamedTuple):
    splits: list[_Split]
    # Each node's left and right child: a node's number, or the complement of a leaf's.
    children: list[tuple[int, int]]
    values: list[float]


class Forest:
    """Gives what `Booster.predict(raw_score=True)` does for float32 rows, for each of several boosters."""

    def __init__(self, boosters: Sequence[str]) -> None:
        parsed = [_parse(text) for text in boosters]
        trees = [tree for booster in parsed for tree in booster]
        self._boosters = list(pairwise(accumulate(map(len, parsed), initial=0)))
        self._tests = _Tests([split for tree in trees for split in tree.splits])

        # The sets lie in one array: no row, every row, then for each level its nodes' left sets and their right sets.
        width = 1 << (max((len(tree.values) for tree in trees), default=1) - 1).bit_length()
        self._values, self._leaves = np.zeros((len(trees), width)), np.zeros((width, len(trees)), np.intp)
        self._levels, self._sets = [], 2
        for number, tree in enumerate(trees):
            self._values[number, : len(tree.values)] = tree.values
        level = [(number, 0, 1) for number, tree in enumerate(trees) if tree.splits]
        while level:
            splits = [trees[number].splits[node] for number, node, _ in level]
            self._levels.append((np.array([given for *_, given in level]), self._tests.places(splits)))
            children = [(number, trees[number].children[node][side]) for side in (0, 1) for number, node, _ in level]
            level = []
            for place, (number, child) in enumerate(children, self._sets):
                if child < 0:
                    self._leaves[~child, number] = place
                else:
                    level.append((number, child, place))
            self._sets += len(children)

    def predict(self, matrix: NDArray[np.float32]) -> NDArray[np.float64]:
        """Shape (rows, boosters). Columns past the matrix's last are taken for 0."""
        sums = np.empty((len(matrix), len(self._boosters)))
        for start in range(0, len(matrix), _CHUNK_ROWS):
            part = matrix[start : start + _CHUNK_ROWS]
            with np.errstate():
                # With its usual buffer, NumPy would first copy each threshold out for every row.
                np.setbufsize(_CHUNK_ROWS)
                values = self._values.take(self._reached(self._tests.run(part)), mode="wrap")
            for column, (first, last) in enumerate(self._boosters):
                sums[start : start + _CHUNK_ROWS, column] = values[first:last].sum(axis=0)[: len(part)]
        return sums

    def _reached(self, goes_left: NDArray[np.uint64]) -> NDArray[np.intp]:
        """For each tree and row, where its leaf is in the flattened values."""
        sets, start = np.empty((self._sets, goes_left.shape[1]), np.uint64), 2
        sets[0], sets[1] = 0, ~np.uint64(0)
        for given, tests in self._levels:
            rows, left, right = sets.take(given, axis=0), start + len(given), start + 2 * len(given)
            np.bitwise_and(rows, goes_left.take(tests, axis=0), out=sets[start:left])
            np.bitwise_xor(rows, sets[start:left], out=sets[left:right])
            start = right

        # A leaf's number is read a bit at a time: the highest is whether the row is in the upper half of the leaves.
        leaves, (trees, width) = sets.take(self._leaves, axis=0), self._values.shape
        numbers = np.zeros((trees, 64 * sets.shape[1]), np.min_scalar_type(width - 1))
        while half := len(leaves) // 2:
            numbers += numbers
            numbers += np.unpackbits(np.bitwise_or.reduce(leaves[half:]).view(np.uint8)).reshape(numbers.shape)
            leaves = leaves[:half] | leaves[half:]
        return numbers + np.arange(trees)[:, None] * width


class _Tests:
    """The distinct splits, by column."""

    def __init__(self, splits: list[_Split]) -> None:
        by_column = defaultdict(list)
        for split in dict.fromkeys(splits):
            by_column[split.column].append(split)
        self._places: dict[_Split, int] = {}
        self._columns, self._width = [], max(by_column, default=-1) + 1
        for column, own in by_column.items():
            span = slice(len(self._places), len(self._places) + len(own))
            self._places |= {split: place for place, split in enumerate(own, span.start)}
            self._columns.append((column, span, _table([split.test for split in own])))
        # Missing values are or-ed in from their column's set, or from an empty one after the last.
        self._missing = np.array([split.column if split.missing_left else -1 for split in self._places], np.intp)

    def places(self, splits: list[_Split]) -> NDArray[np.intp]:
        return np.array([self._places[split] for split in splits], np.intp)

    def run(self, matrix: NDArray[np.float32]) -> NDArray[np.uint64]:
        """For each split, the set of rows that go left."""
        rows, width = matrix.shape
        columns = np.zeros((max(width, self._width) + 1, -(-rows // 64) * 64), np.float32)
        columns[:width, :rows] = matrix.T
        left = _packed(np.isnan(columns)).take(self._missing, axis=0)
        for column, span, table in self._columns:
            values = columns[column]
            left[span] |= _packed(values <= table) if table.dtype == np.float32 else _among(values, table)
        return left


def _among(categories: NDArray[np.float32], table: NDArray[np.intp]) -> NDArray[np.uint64]:
    """Each eight categories have a set of rows for all 256 choices among them, and `table` has each split's."""
    eights = len(table)
    singles = _packed(np.trunc(categories) == np.arange(8 * eights, dtype=np.float32)[:, None]).reshape(eights, 8, -1)
    choices = np.zeros((eights, 256, singles.shape[2]), np.uint64)
    for bit in range(8):
        np.bitwise_or(choices[:, : 1 << bit], singles[:, bit, None], out=choices[:, 1 << bit : 2 << bit])
    return np.bitwise_or.reduce(choices.reshape(256 * eights, -1).take(table, axis=0))


def _packed(members: NDArray[np.bool_]) -> NDArray[np.uint64]:
    return np.packbits(members).view(np.uint64).reshape(len(members), members.shape[1] // 64)


def _table(tests: list[Any]) -> NDArray[Any]:
    if isinstance(tests[0], tuple):
        members = np.zeros((max(map(max, tests)) + 1, len(tests)), bool)
        for split, categories in enumerate(tests):
            members[list(categories), split] = True
        choices = np.packbits(members, axis=0, bitorder="little")
        return choices + 256 * np.arange(len(choices))[:, None]
    # The greatest float32 that is not above each threshold divides float32 values just as it does.
    with np.errstate(over="ignore"):
        nearest = np.array(tests, np.float32)
    return np.where(nearest > np.array(tests), np.nextafter(nearest, np.float32(-np.inf)), nearest)[:, None]


def _parse(text: str) -> list[_Tree]:
    """From `Booster.model_to_string`."""
    blocks = text.partition("\nend of trees")[0].split("\nTree=")[1:]
    lines = ((line.partition("=") for line in block.splitlines()) for block in blocks)
    return [_tree({key: value.split() for key, _, value in block}) for block in lines]


def _tree(fields: dict[str, list[str]]) -> _Tree:
    def integers(key: str) -> list[int]:
        return list(map(int, fields.get(key, ())))

    kinds, bounds = integers("decision_type"), integers("cat_boundaries")
    if any(integers("is_linear")) or any(kind & _ZERO_IS_MISSING for kind in kinds):
        raise NextwatchError("Trees trained with `linear_tree` or `zero_as_missing` cannot be served. Turn it off.")
    members = np.unpackbits(np.array(integers("cat_threshold"), "<u4").view(np.uint8), bitorder="little")
    splits = []
    for column, threshold, kind in zip(integers("split_feature"), map(float, fields["threshold"]), kinds, strict=True):
        if kind & _CATEGORICAL:
            own = members[32 * bounds[int(threshold)] : 32 * bounds[int(threshold) + 1]]
            splits.append(_Split(column, tuple(np.flatnonzero(own).tolist()), False))
        else:
            # A column that had no missing value in training takes one for 0.
            missing_left = bool(kind & _DEFAULT_LEFT) if kind & _NAN_IS_MISSING else threshold >= 0
            splits.append(_Split(column, threshold, missing_left))
    children = list(zip(integers("left_child"), integers("right_child"), strict=True))
    return _Tree(splits, children, list(map(float, fields["leaf_value"])))
