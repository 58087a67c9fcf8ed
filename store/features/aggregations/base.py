"""What every aggregation has: which events count and for how long, and the steps from values to a feature."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, field
from datetime import timedelta
from typing import Annotated, NamedTuple, TypeVar

import pyarrow as pa
from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from nextwatch.store.features.columns import Column, DType
from nextwatch.store.features.folds import Fold, Ints
from nextwatch.store.features.vocabulary import Vocabulary

TILES_PER_WINDOW = 24
STRICT = ConfigDict(extra="forbid")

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


@dataclass(frozen=True, config=STRICT)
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
