"""Aggregations that add up."""

from dataclasses import field
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field
from pydantic.dataclasses import dataclass

from nextwatch.store.features.aggregations.base import STRICT, Aggregation, Part
from nextwatch.store.features.columns import Column, DType
from nextwatch.store.features.folds import Fold, Ints, Total
from nextwatch.store.features.vocabulary import Vocabulary

_NANO = 10**9
# What a float too large for an integer is cast to depends on the processor.
_MAX_TERM = 2.0**53


@dataclass(frozen=True, config=STRICT)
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


@dataclass(frozen=True, config=STRICT)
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


@dataclass(frozen=True, config=STRICT)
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


def _fixed_point(events: Ints, values: pa.Array) -> list[Part]:
    """Whole units and billionths. Unlike floats, integers add up the same in any order."""
    fraction, whole = np.modf(values.to_numpy().clip(-_MAX_TERM, _MAX_TERM))
    return [Part(events, whole.astype(np.int64)), Part(events, np.rint(fraction * _NANO).astype(np.int64))]


def _total(folded: Ints) -> NDArray[np.float64]:
    return folded[:, 0] + folded[:, 1] / _NANO
