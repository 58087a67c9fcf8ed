"""What a field of an ordinary Feast view over a file is compiled to."""

from dataclasses import field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from nextwatch.store.features.aggregations.base import STRICT, Window
from nextwatch.store.features.aggregations.values import MAX_LIST_LENGTH, Latest
from nextwatch.store.features.columns import Column, DType, scalar_of
from nextwatch.store.features.folds import Ints
from nextwatch.store.features.vocabulary import Vocabulary


@dataclass(frozen=True, config=STRICT)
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
