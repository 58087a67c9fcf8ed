"""The two trained stages, in the form in which they are evaluated, stored and served."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features import columns
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.fit import Embedding
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.models import histories, runtimes, segments
from nextwatch.store.models.blend import Blend, CoWatch
from nextwatch.store.models.heads import Heads, Prediction
from nextwatch.store.models.inputs import NUMBERS, Batch, Inputs, take
from nextwatch.store.specs import Spec

_CHUNK_ROWS = 8192
# Equal rows are found among this many.
_USER_CHUNK_ROWS = 250_000


class StageSpec(Spec):
    name: str
    inputs: Inputs
    format: runtimes.Format = "onnx"
    # Added to a ranker's output, so that predictions add up to what was watched on held-out data.
    offset: float = 0
    blend: Blend | None = None
    heads: Heads = Heads()
    segments: tuple["Segment", ...] = ()


class Segment(Spec):
    """The rows whose `feature` is `value`, which is encoded as `key`, and the ranker that they have to themselves."""

    feature: str
    value: str
    key: float
    ranker: StageSpec


@dataclass(frozen=True)
class _Stage:
    spec: StageSpec
    model: bytes
    vocabularies: dict[str, Vocabulary]
    # The weights that a stored model takes as inputs.
    tables: Batch = field(default_factory=dict, kw_only=True)

    @cached_property
    def _predict(self) -> runtimes.Predict:
        return runtimes.load(self.spec.format, self.model)

    def _encode(self, features: Columns, rows: int) -> Batch:
        return self.spec.inputs.encode(features, rows, self.vocabularies)

    def _batches(self, features: Columns, rows: int, most: int = _CHUNK_ROWS) -> Iterator[Batch]:
        return (self._encode(part, size) for part, size in _chunks(features, rows, most))

    def _run(self, batch: Batch) -> NDArray[Any]:
        return self._predict(batch | self.tables)[0]


@dataclass(frozen=True)
class Content(_Stage):
    """Gives a video that has no watches the vector that its features suggest."""

    def vectors(self, features: Columns, rows: int) -> NDArray[np.float32]:
        """Shape (rows, width), as the retriever's own."""
        return _joined([self._run(batch) for batch in self._batches(features, rows)])


@dataclass(frozen=True)
class Retriever(_Stage):
    """A video's score is the inner product of its vector and the user's. Only real videos have a vector.

    The last dimension is the video's bias, which every user weighs by 1. The others say what it is like.
    """

    videos: Embedding
    content: Content | None = None

    def user_vectors(self, features: Columns, rows: int) -> NDArray[np.float32]:
        """With no model, every user is the same."""
        if not (self.model and rows):
            return np.ones((rows, self.width), np.float32)
        return _joined([histories.run(self._run, batch) for batch in self._batches(features, rows, _USER_CHUNK_ROWS)])

    @property
    def width(self) -> int:
        return int(self.videos.vectors.shape[1])

    def vectors(self, videos: Texts, features: Columns | None = None) -> NDArray[np.float32]:
        """A video that the retriever lacks gets its vector from its row of `features`, or else a missing one."""
        vectors = self.videos.lookup(videos)
        if self.content and features is not None and len(new := np.flatnonzero(np.isnan(vectors[:, 0]))):
            described = {name: features[name] for name in self.content.spec.inputs.features}
            vectors[new] = self.content.vectors(columns.take(described, new), len(new))
        return vectors

    def scores(self, users: NDArray[np.float32], videos: Texts, features: Columns | None = None) -> NDArray[np.float32]:
        """Row by row, with the videos' `vectors`."""
        scores: NDArray[np.float32] = np.einsum("...i,...i->...", users, self.vectors(videos, features))
        return scores


@dataclass(frozen=True)
class Ranker(_Stage):
    """Its model gives logits, which the spec's `heads` read."""

    co_watch: CoWatch | None = None
    # One for each of the spec's. They have this one's inputs, and it answers for all other rows.
    segments: tuple["Ranker", ...] = ()

    def predict(self, features: Columns, rows: int, *, hidden: bool = False) -> Prediction:
        if not rows:
            return Prediction(np.empty(0), np.empty(0), dict.fromkeys(self.spec.heads.chances, np.empty(0)))
        chunks = _chunks(features, rows, _CHUNK_ROWS)
        return Prediction.joined([self._routed(self._encode(part, size), hidden, part) for part, size in chunks])

    def predict_batch(self, batch: Batch, *, hidden: bool = False) -> Prediction:
        """For one or more encoded rows. A blend needs the features, and is left out."""
        return Prediction.joined([self._routed(piece, hidden) for piece in _pieces(batch)])

    def logits(self, batch: Batch) -> NDArray[np.float32]:
        return _joined([self._outputs(piece)[0] for piece in _pieces(batch)])

    def expected(self, features: Columns, rows: int) -> NDArray[np.float64]:
        return self.predict(features, rows).expected

    def _routed(self, batch: Batch, hidden: bool, features: Columns | None = None) -> Prediction:
        spec = self.spec
        if not self.segments:
            return self._own(batch, hidden, features)
        keys = segments.keys_of(batch, spec.inputs, spec.segments[0].feature)
        routes = [(keys == segment.key, own) for segment, own in zip(spec.segments, self.segments, strict=True)]
        for rows, own in routes:
            # A request is usually all of one segment, and then costs one model.
            if rows.all() and not hidden and own.spec.heads.chances.keys() == spec.heads.chances.keys():
                return own._own(batch)
        prediction = self._own(batch, hidden)
        for rows, own in routes:
            if rows.any():
                prediction = segments.laid_over(prediction, spec.heads, rows, own._own(take(batch, rows)))
        return prediction

    def _own(self, batch: Batch, hidden: bool = False, features: Columns | None = None) -> Prediction:
        spec, (logits, last_input) = self.spec, self._outputs(batch)
        logs = spec.heads.log_expected(logits, batch)
        if spec.blend and features is not None:
            logs = spec.blend.apply(logs, features, self.co_watch)
        return spec.heads.prediction(logits, logs + spec.offset, last_input if hidden else None)

    def _outputs(self, batch: Batch) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
        """The logits, of shape (rows, columns), and the last layer's input if the model has one."""
        logits, *others = self._predict(batch | self.tables)
        return logits.reshape(len(logits), -1), others[0] if others else None


def _chunks(features: Columns, rows: int, most: int) -> Iterator[tuple[Columns, int]]:
    if rows <= most:
        yield features, rows
        return
    for start in range(0, rows, most):
        yield columns.take(features, slice(start, start + most)), min(most, rows - start)


def _pieces(batch: Batch) -> Iterator[Batch]:
    for start in range(0, len(batch[NUMBERS]), _CHUNK_ROWS):
        yield take(batch, slice(start, start + _CHUNK_ROWS))


def _joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
