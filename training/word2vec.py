"""Starting vectors for an embedding table, from which terms occur near each other."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.errors import lacking_extra
from nextwatch.store.models.inputs import FIRST_TERM

_WINDOW, _EPOCHS = 5, 5


def word2vec(sequences: NDArray[np.int32], rows: int, width: int, seed: int) -> NDArray[np.float32]:
    """A table of shape (rows, width) by skip-gram, with zeros for padding, unknown and terms that do not occur.

    sequences: Rows of the table, shape (sequences, items): one user's watches in order, or their search tokens.
    """
    try:
        from gensim.models import Word2Vec
    except ImportError as error:
        raise lacking_extra("Pretraining by word2vec", "word2vec") from error

    table = np.zeros((rows, width), np.float32)
    if (sequences >= FIRST_TERM).any():
        # With more than one worker, the result would depend on how the threads were scheduled.
        model = Word2Vec(
            _Sentences(sequences),
            vector_size=width,
            sg=1,
            window=_WINDOW,
            epochs=_EPOCHS,
            min_count=1,
            workers=1,
            seed=seed,
        )
        table[model.wv.index_to_key] = model.wv.vectors
    return table


class _Sentences:
    """gensim reads them once an epoch, and as lists they would take ten times the memory."""

    def __init__(self, sequences: NDArray[np.int32]) -> None:
        self._sequences = sequences

    def __iter__(self) -> Iterator[list[int]]:
        return (items[items >= FIRST_TERM].tolist() for items in self._sequences)
