"""A vector as a feature, packed eight numbers to an integer."""

from dataclasses import field
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field
from pydantic.dataclasses import dataclass

from nextwatch.store.features.aggregations.base import STRICT, Part
from nextwatch.store.features.aggregations.values import Latest
from nextwatch.store.features.columns import Column, DType
from nextwatch.store.features.folds import NOTHING, Fold, Ints, Newest
from nextwatch.store.features.vocabulary import Vocabulary

MAX_VECTOR_SIZE = 1024


@dataclass(frozen=True, config=STRICT)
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
