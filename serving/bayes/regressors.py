"""What the posterior's weights multiply: the ranker's last layer, and a term for the video, its channel and so on."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features import columns
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.vocabulary import ABSENT, Texts
from nextwatch.store.models.heads import Prediction
from nextwatch.store.models.inputs import CANDIDATE

Hashes = NDArray[np.uint64]

# The columns of `dense` before the hidden layer's.
ONE, LOG_EXPECTED, HIDDEN = 0, 1, 2

_MOST_ITEMS = 16


class Regressors(NamedTuple):
    """One row for each video that was scored."""

    dense: NDArray[np.float32]
    # Each term's weight is standard normal under the prior, and counts times its loading; that is 0 for padding.
    terms: Hashes
    loadings: NDArray[np.float32]

    @classmethod
    def of(cls, prediction: Prediction, features: Columns, videos: Texts, spreads: Mapping[str, float]) -> "Regressors":
        rows, hidden = len(prediction.expected), prediction.hidden
        dense = np.empty((rows, HIDDEN + (0 if hidden is None else hidden.shape[1])), np.float32)
        dense[:, ONE], dense[:, LOG_EXPECTED] = 1, np.log(prediction.expected.clip(1e-12))
        if hidden is not None:
            dense[:, HIDDEN:] = hidden
        terms, loadings = [np.zeros((rows, 0), np.uint64)], [np.zeros((rows, 0), np.float32)]
        for name, texts in _lists(features, videos, spreads):
            terms.append(_hashes(name, texts))
            present = texts.codes != ABSENT
            # A list's items share its variance.
            loadings.append(spreads[name] * present / np.sqrt(present.sum(axis=1, keepdims=True).clip(1)))
        return cls(dense, np.hstack(terms), np.hstack(loadings, dtype=np.float32))

    @classmethod
    def joined(cls, pieces: Sequence["Regressors"]) -> "Regressors":
        width = max(piece.terms.shape[1] for piece in pieces)

        def widened(array: NDArray[Any]) -> NDArray[Any]:
            return array if array.shape[1] == width else np.pad(array, [(0, 0), (0, width - array.shape[1])])

        alike = [(piece.dense, widened(piece.terms), widened(piece.loadings)) for piece in pieces]
        return cls(*map(np.concatenate, zip(*alike, strict=True)))

    def take(self, rows: Any) -> "Regressors":
        return Regressors(*(array[rows] for array in self))


def names(features: Columns, videos: Texts, spreads: Mapping[str, float]) -> dict[int, tuple[str, str]]:
    """The feature and the value that each of these rows' terms stands for."""
    found: dict[int, tuple[str, str]] = {}
    for name, texts in _lists(features, videos, spreads):
        distinct = Texts(np.unique(texts.codes[texts.codes != ABSENT]), texts.vocabulary)
        found |= {
            int(term): (name, text) for term, text in zip(_hashes(name, distinct), distinct.decode(), strict=True)
        }
    return found


def find(known: Hashes, wanted: Hashes) -> NDArray[np.intp]:
    """Where each is among the sorted `known` ones; past their end if it is not there."""
    places = known.searchsorted(wanted)
    return np.where(known.take(places, mode="clip") == wanted, places, len(known)) if len(known) else places


def _lists(features: Columns, videos: Texts, spreads: Mapping[str, float]) -> Iterator[tuple[str, Texts]]:
    for name in spreads:
        if isinstance(texts := videos if name == CANDIDATE else columns.broadcast(features[name], len(videos)), Texts):
            yield name, texts[:, None] if texts.ndim == 1 else texts[:, -_MOST_ITEMS:]


def _hashes(name: str, texts: Texts) -> Hashes:
    return texts.vocabulary.hashes(texts.codes) ^ np.uint64(zlib.crc32(name.encode()))
