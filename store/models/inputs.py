"""From features to the arrays that a model takes. Training and serving encode with this alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.columns import Columns
from nextwatch.store.features.vocabulary import ABSENT, Texts, Vocabulary
from nextwatch.store.specs import Spec

# The rows of an embedding table that come before the vocabulary's own.
PADDING, UNKNOWN, FIRST_TERM = 0, 1, 2

NUMBERS = "numbers"
# What a ranker reads besides its service's features.
CANDIDATE, RETRIEVAL_SCORE = "video_id", "retrieval_score"

# NUMBERS is float32 of shape (rows, columns), with NaN for missing. Each text feature is int32 table
# rows of shape (rows, items), or (1, items) where one row stands for all.
Batch = dict[str, NDArray[Any]]


class Inputs(Spec):
    """The numeric features with how many columns each fills, and the text features with their vocabularies."""

    numbers: dict[str, int] = {}
    texts: dict[str, str] = {}

    @property
    def features(self) -> list[str]:
        return [name for name in (*self.numbers, *self.texts) if name not in (CANDIDATE, RETRIEVAL_SCORE)]

    def column_of(self, name: str) -> int:
        """Where a numeric feature starts among a batch's numbers."""
        return sum(list(self.numbers.values())[: list(self.numbers).index(name)])

    def encode(self, columns: Columns, rows: int, vocabularies: dict[str, Vocabulary]) -> Batch:
        # Filled a column at a time, so those lie together until the end.
        numbers = np.empty((rows, sum(self.numbers.values())), np.float32, order="F")
        start = 0
        # A number too large for a float32 becomes infinite, which every model holds to the range it has seen.
        with np.errstate(over="ignore"):
            for name, width in self.numbers.items():
                column = np.asarray(columns[name])
                numbers[:, start if column.ndim == 1 else slice(start, start + width)] = column
                start += width
        batch: Batch = {NUMBERS: np.ascontiguousarray(numbers)}
        for name, vocabulary in self.texts.items():
            texts = columns[name]
            assert isinstance(texts, Texts)
            table_rows = encode_texts(texts, vocabularies[vocabulary])
            batch[name] = table_rows if table_rows.ndim == 2 else table_rows[:, None]
        return batch


def take(batch: Batch, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> Batch:
    """A row that stands for all still does."""
    return {name: array[rows] if len(array) > 1 else array for name, array in batch.items()}


def encode_texts(texts: Texts, vocabulary: Vocabulary) -> NDArray[np.int32]:
    return (texts.codes_in(vocabulary) + FIRST_TERM) * (texts.codes != ABSENT)
