"""Aggregations that pick among the events' own values."""

from dataclasses import field
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field
from pydantic.dataclasses import dataclass

from nextwatch.store.features.aggregations.base import STRICT, Aggregation, Part
from nextwatch.store.features.columns import TIME, Column, DType, scalar_of, texts_from_arrow
from nextwatch.store.features.folds import NOTHING, Fold, Greatest, Ints, Newest
from nextwatch.store.features.vocabulary import ABSENT, Texts, Vocabulary

MAX_LIST_LENGTH = 1000
# How many items of one event's list count. The low byte of an event's tie keeps them in order.
MAX_ITEMS_PER_EVENT = 256


@dataclass(frozen=True, config=STRICT)
class _OfValues(Aggregation):
    """An aggregation that returns values as the events had them.

    dtype: How to read a column of your own: "text", "float64" or "time".
    """

    column: str = Field()
    dtype: Literal["text", "float64", "time", "text[]"] | None = field(default=None, kw_only=True)

    @property
    def reads(self) -> DType:
        return self.dtype or "text"

    def _encode(self, values: pa.Array, vocabulary: Vocabulary) -> Ints:
        """Integers that numbers and times keep their order in."""
        if scalar_of(self.reads) == "text":
            return texts_from_arrow(values, vocabulary).codes.astype(np.int64)
        bits: Ints = values.to_numpy(zero_copy_only=False).view(np.int64)
        return bits if scalar_of(self.reads) == "time" else _ordered(bits)

    def _decode(self, encoded: Ints, vocabulary: Vocabulary) -> Column:
        if scalar_of(self.reads) == "text":
            return Texts(np.maximum(encoded, ABSENT).astype(np.int32), vocabulary)
        if scalar_of(self.reads) == "time":
            return encoded.view(TIME)
        return np.where(encoded == NOTHING, np.nan, _ordered(encoded).view(np.float64))


@dataclass(frozen=True, config=STRICT)
class _Extreme(_OfValues):
    @property
    def reads(self) -> DType:
        return "time" if self.dtype == "time" else "float64"

    def folds(self) -> list[Fold]:
        return [Greatest()]


@dataclass(frozen=True, config=STRICT)
class Max(_Extreme):
    """The greatest number or time; missing if none."""

    kind: Literal["max"] = field(default="max", kw_only=True, repr=False)

    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        return [Part(events, self._encode(values, vocabulary))]

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        return self._decode(folded[:, 0], vocabulary)


@dataclass(frozen=True, config=STRICT)
class Min(_Extreme):
    """The least number or time; missing if none."""

    kind: Literal["min"] = field(default="min", kw_only=True, repr=False)

    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        return [Part(events, -self._encode(values, vocabulary))]

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        # NOTHING is its own negative.
        return self._decode(-folded[:, 0], vocabulary)


@dataclass(frozen=True, config=STRICT)
class Latest(_OfValues):
    """The value of the event that happened last; missing if none. Of a list, the first `items`."""

    items: Annotated[int, Field(ge=1, le=MAX_ITEMS_PER_EVENT)] = field(default=4, kw_only=True)
    kind: Literal["latest"] = field(default="latest", kw_only=True, repr=False)

    def folds(self) -> list[Fold]:
        return [Newest(1)] * (self.items if self.reads.endswith("[]") else 1)

    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        if not self.reads.endswith("[]"):
            return [Part(events, self._encode(values, vocabulary))]
        owner, step, length = _items(values)
        kept = step < self.items
        padded = np.full((self.items, len(events)), NOTHING)
        place = step + np.maximum(self.items - length, 0)
        padded[place[kept], owner[kept]] = self._encode(values.flatten(), vocabulary)[kept]
        return [Part(events, item) for item in padded]

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        return self._decode(folded if self.reads.endswith("[]") else folded[:, 0], vocabulary)


@dataclass(frozen=True, config=STRICT)
class Last(_OfValues):
    """The values of the last `n` events, oldest first. Of a list column, the last `n` items."""

    n: Annotated[int, Field(ge=1, le=MAX_LIST_LENGTH)] = 50
    kind: Literal["last"] = field(default="last", kw_only=True, repr=False)

    @property
    def gives(self) -> DType:
        return scalar_of(self.reads) + "[]"

    def folds(self) -> list[Fold]:
        return [Newest(self.n)]

    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        if not self.reads.endswith("[]"):
            return [Part(events, self._encode(values, vocabulary))]
        owner, step, _ = _items(values)
        kept = step < MAX_ITEMS_PER_EVENT
        return [Part(events[owner[kept]], self._encode(values.flatten(), vocabulary)[kept], step[kept])]

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        return self._decode(folded, vocabulary)


def _ordered(bits: Ints) -> Ints:
    """Map a float's bits to an integer of the same rank, and back."""
    return bits ^ ((bits >> 63) & ~NOTHING)


def _items(lists: pa.Array) -> tuple[NDArray[Any], ...]:
    """For each item of the flattened lists: which list it is in, its place there, and that list's length."""
    lengths = lists.value_lengths().to_numpy().astype(np.int64)
    owner = np.repeat(np.arange(len(lists)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner], lengths[owner]
