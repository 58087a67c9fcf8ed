"""The aggregations that a feature can declare.

Each splits an event's value into integers, one for each of its folds, and makes the feature from
what the folds return. The offline join and the online store share all of it.
"""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, field
from datetime import timedelta
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from nextwatch.store.features.columns import TIME, Column, DType, scalar_of, texts_from_arrow
from nextwatch.store.features.folds import NOTHING, Fold, Greatest, Ints, Newest, Total
from nextwatch.store.features.vocabulary import ABSENT, Texts, Vocabulary

TILES_PER_WINDOW = 24
MAX_LIST_LENGTH = 1000
MAX_VECTOR_SIZE = 1024
# How many items of one event's list count. The low byte of an event's tie keeps them in order.
MAX_ITEMS_PER_EVENT = 256

_NANO = 10**9
# What a float too large for an integer is cast to depends on the processor.
_MAX_TERM = 2.0**53
_STRICT = ConfigDict(extra="forbid")

Value = str | bool | float
Times = TypeVar("Times", int, Ints)


class Window(NamedTuple):
    """An event counts while the request time is before the end of its tile plus `length`."""

    length: int
    tile: int

    def tile_start(self, happened: Ints) -> Ints:
        return happened - happened % self.tile

    def expiry(self, happened: Ints) -> Ints:
        return self.tile_start(happened) + (self.tile + self.length)

    def oldest(self, at: Times) -> Times:
        """The earliest event time that still counts at `at`."""
        return (at - self.length) // self.tile * self.tile


class Part(NamedTuple):
    """What some events give to one fold. `step` orders the items of an event that gives several."""

    events: Ints
    value: Ints
    step: Ints | int = 0


@dataclass(frozen=True, config=_STRICT)
class Aggregation(ABC):
    """Events with no value in `column` are left out.

    on: The kind of event, or several; all by default. "watch" is a watch past the source's threshold,
        and "play" is any watch.
    where: Columns, and the value or values that each must have.
    window: All time by default.
    """

    column: str | None = None
    _: KW_ONLY
    on: str | tuple[str, ...] = ()
    where: dict[str, Value | tuple[Value, ...]] = field(default_factory=dict)
    window: Annotated[timedelta, Field(ge=timedelta(seconds=1), le=timedelta(days=36500))] | None = None

    @property
    def kinds(self) -> tuple[str, ...]:
        return (self.on,) if isinstance(self.on, str) else self.on

    @property
    def tiling(self) -> Window | None:
        if self.window is None:
            return None
        length = self.window // timedelta(microseconds=1)
        return Window(length, length // TILES_PER_WINDOW)

    @property
    def reads(self) -> DType:
        """The type that `column` is read as."""
        return "float64"

    @property
    def gives(self) -> DType:
        return self.reads

    @abstractmethod
    def folds(self) -> list[Fold]: ...

    @abstractmethod
    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        """One Part a fold, from the values (none of them null) of the events with these numbers."""

    @abstractmethod
    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        """The feature, from the folds' results side by side: shape (rows, sum of their widths)."""


@dataclass(frozen=True, config=_STRICT)
class Count(Aggregation):
    """How many events there are; 0 if none."""

    kind: Literal["count"] = field(default="count", kw_only=True, repr=False)

    @property
    def reads(self) -> DType:
        return "int64"

    def folds(self) -> list[Fold]:
        return [Total()]

    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        return [Part(events, np.ones_like(events))]

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        return folded[:, 0]


@dataclass(frozen=True, config=_STRICT)
class Sum(Aggregation):
    """The total, to nine decimal places; 0 if none. A value counts as 2**53 at most."""

    column: str = Field()
    kind: Literal["sum"] = field(default="sum", kw_only=True, repr=False)

    def folds(self) -> list[Fold]:
        return [Total(), Total()]

    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        return _fixed_point(events, values)

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        return _total(folded)


@dataclass(frozen=True, config=_STRICT)
class Mean(Aggregation):
    """The mean; missing if none."""

    column: str = Field()
    kind: Literal["mean"] = field(default="mean", kw_only=True, repr=False)

    def folds(self) -> list[Fold]:
        return [Total(), Total(), Total()]

    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        return [*_fixed_point(events, values), Part(events, np.ones_like(events))]

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        count = folded[:, 2]
        return np.where(count > 0, _total(folded) / np.maximum(count, 1), np.nan)


@dataclass(frozen=True, config=_STRICT)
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


@dataclass(frozen=True, config=_STRICT)
class _Extreme(_OfValues):
    @property
    def reads(self) -> DType:
        return "time" if self.dtype == "time" else "float64"

    def folds(self) -> list[Fold]:
        return [Greatest()]


@dataclass(frozen=True, config=_STRICT)
class Max(_Extreme):
    """The greatest number or time; missing if none."""

    kind: Literal["max"] = field(default="max", kw_only=True, repr=False)

    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        return [Part(events, self._encode(values, vocabulary))]

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        return self._decode(folded[:, 0], vocabulary)


@dataclass(frozen=True, config=_STRICT)
class Min(_Extreme):
    """The least number or time; missing if none."""

    kind: Literal["min"] = field(default="min", kw_only=True, repr=False)

    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        return [Part(events, -self._encode(values, vocabulary))]

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        # NOTHING is its own negative.
        return self._decode(-folded[:, 0], vocabulary)


@dataclass(frozen=True, config=_STRICT)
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


@dataclass(frozen=True, config=_STRICT)
class FileValue(Latest):
    """A column of a file's latest row, even if it is empty there. The window is the view's TTL, with no tiles.

    It is read as a list, of one item or none unless it `holds` lists.
    """

    holds: DType = field(default="float64", kw_only=True)
    items: Annotated[int, Field(ge=1, le=MAX_LIST_LENGTH)] = field(default=1, kw_only=True)
    kind: Literal["file"] = field(default="file", kw_only=True, repr=False)  # type: ignore[assignment]

    @property
    def tiling(self) -> Window | None:
        tiled = super().tiling
        return tiled and Window(tiled.length, 1)

    @property
    def reads(self) -> DType:
        return scalar_of(self.holds).replace("float32", "float64") + "[]"

    @property
    def gives(self) -> DType:
        return self.holds

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        values = self._decode(folded if self.holds.endswith("[]") else folded[:, 0], vocabulary)
        return np.asarray(values, np.float32) if scalar_of(self.holds) == "float32" else values


@dataclass(frozen=True, config=_STRICT)
class Vector(Latest):
    """The direction of the latest list of `size` numbers, kept in a byte each and read as a float32 unit vector.

    It is missing if there is none, or if the latest is not such a list or has no direction.
    """

    size: Annotated[int, Field(ge=2, le=MAX_VECTOR_SIZE)] = 64
    kind: Literal["vector"] = field(default="vector", kw_only=True, repr=False)  # type: ignore[assignment]

    @property
    def reads(self) -> DType:
        return "float64[]"

    @property
    def gives(self) -> DType:
        return "float32[]"

    def folds(self) -> list[Fold]:
        return [Newest(1)] * -(-self.size // 8)

    def split(self, events: Ints, values: pa.Array, vocabulary: Vocabulary) -> list[Part]:
        fits = values.value_lengths().to_numpy() == self.size
        numbers = values.filter(fits).flatten().to_numpy(zero_copy_only=False).reshape(-1, self.size)
        packed = np.zeros((len(events), 8 * len(self.folds())), np.int8)
        packed[fits, : self.size] = to_bytes(numbers)
        return [Part(events, word) for word in packed.view("<i8").T]

    def finish(self, folded: Ints, vocabulary: Vocabulary) -> Column:
        # No byte is -128, so no word is NOTHING by chance.
        words = np.where(folded == NOTHING, 0, folded).astype("<i8", order="C")
        numbers = words.view(np.int8)[:, : self.size].astype(np.float32)
        # The squares add up to an integer below 2**24, which is exact in any order.
        lengths = np.sqrt(np.einsum("ij,ij->i", numbers, numbers))[:, None]
        return np.divide(numbers, lengths, out=np.full_like(numbers, np.nan), where=lengths > 0)


def to_bytes(vectors: NDArray[np.floating[Any]]) -> NDArray[np.int8]:
    """Each row scaled to reach 127 or -127, and rounded. One that is not finite becomes zeros."""
    reach = np.abs(vectors).max(axis=1, keepdims=True)
    scaled = np.divide(vectors, reach, out=np.zeros_like(vectors), where=np.isfinite(reach) & (reach > 0))
    return np.rint(127 * scaled).astype(np.int8)


@dataclass(frozen=True, config=_STRICT)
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


AnyAggregation = Annotated[
    Count | Sum | Mean | Max | Min | Latest | FileValue | Vector | Last, Field(discriminator="kind")
]


def _fixed_point(events: Ints, values: pa.Array) -> list[Part]:
    """Whole units and billionths. Unlike floats, integers add up the same in any order."""
    fraction, whole = np.modf(values.to_numpy().clip(-_MAX_TERM, _MAX_TERM))
    return [Part(events, whole.astype(np.int64)), Part(events, np.rint(fraction * _NANO).astype(np.int64))]


def _total(folded: Ints) -> NDArray[np.float64]:
    return folded[:, 0] + folded[:, 1] / _NANO


def _ordered(bits: Ints) -> Ints:
    """Map a float's bits to an integer of the same rank, and back."""
    return bits ^ ((bits >> 63) & ~NOTHING)


def _items(lists: pa.Array) -> tuple[NDArray[Any], ...]:
    """For each item of the flattened lists: which list it is in, its place there, and that list's length."""
    lengths = lists.value_lengths().to_numpy().astype(np.int64)
    owner = np.repeat(np.arange(len(lists)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner], lengths[owner]
