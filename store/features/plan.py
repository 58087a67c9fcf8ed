"""A list of features, compiled once into the steps that compute them. Both paths run the same plan."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import columns, transforms
from nextwatch.store.features.columns import REQUEST_TIME, Columns, DType
from nextwatch.store.features.definitions import (
    ContextView,
    Definitions,
    DistributionView,
    EmbeddingView,
    Key,
    StoredView,
    TransformView,
    keys_of,
)
from nextwatch.store.features.fit import Distribution, Fit
from nextwatch.store.features.folds import Ints
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.tables import ID_COLUMN


class Reader(Protocol):
    """Where stored features come from: the log, or a snapshot of the online store."""

    def read(self, view: StoredView, features: Sequence[str], keys: Sequence[Texts], at: Ints) -> Columns: ...


class Plan:
    """`rows` are the keys, the context and `event_timestamp`, as columns."""

    def __init__(self, definitions: Definitions, refs: Iterable[str]) -> None:
        self.definitions = definitions
        self.features = list(dict.fromkeys(map(definitions.resolve, refs)))
        for feature in self.features:
            if isinstance(definitions.view_of[feature], DistributionView):
                raise NextwatchError(f"{definitions.ref(feature)} is a table for transforms, not a value.")
        needed = definitions.needs(self.features)
        used = [(view, [name for name in needed if name in view.features]) for view in definitions.views]
        used = [(view, names) for view, names in used if names]

        # Catalogue views go first, since the keys that are looked up come from them.
        self.stored = sorted(
            ((view, names) for view, names in used if isinstance(view, StoredView)),
            key=lambda step: step[0].table not in ID_COLUMN,
        )
        self._embeddings = [(view, names) for view, names in used if isinstance(view, EmbeddingView)]
        self._transforms = [view for view, _ in used if isinstance(view, TransformView)]
        self._distributions = [n for view, names in used if isinstance(view, DistributionView) for n in names]
        self.is_fitted = bool(self._embeddings or self._distributions)
        keys = [key for view, _ in used for key in keys_of(view)]
        self._lookups = {key: definitions.lookup(key) for key in keys if key.table}
        read = {*self.features, *(name for view in self._transforms for name in view.inputs)}
        # The stored features that serve as keys of other views.
        self.looked_up = {feature for feature in self._lookups.values() if feature}
        self._only_looked_up = self.looked_up - read

        self.context: dict[str, DType] = {
            name: view.features[name] for view, names in used if isinstance(view, ContextView) for name in names
        }
        self._absent = {
            name: columns.from_arrow(pa.nulls(1), dtype)
            for name, dtype in self.context.items()
            if columns.can_be_missing(dtype)
        }
        self.keys = list(dict.fromkeys(key.name for key in keys if not key.table))
        # Every column that the plan reads from its rows, if they have it.
        self.inputs = dict.fromkeys([key.name for key in keys], "text") | self.context

    @property
    def stored_views(self) -> list[StoredView]:
        return [view for view, _ in self.stored]

    @cached_property
    def by_video(self) -> frozenset[str]:
        """The features that differ between the candidates of one request."""
        view_of, needs = self.definitions.view_of, self.definitions.needs
        return frozenset(
            feature
            for feature in self.features
            if any(key.name == "video_id" for name in needs([feature]) for key in keys_of(view_of[name]))
        )

    @property
    def stored_features(self) -> list[str]:
        return [name for _, names in self.stored for name in names]

    def run(self, rows: Columns, reader: Reader, fit: Fit, known: Columns | None = None) -> Columns:
        return self.derive(self.gather(rows, reader, known), fit)

    def gather(self, rows: Columns, reader: Reader, known: Columns | None = None) -> Columns:
        """The rows with their stored features, which do not depend on a fit. Those `known` are not read again."""
        values = self._absent | rows | (known or {})
        if lacking := self.context.keys() - values.keys():
            raise NextwatchError(f"These features need the request value {min(lacking)}. Add it to the request.")
        at = np.asarray(rows[REQUEST_TIME]).view(np.int64)
        for view, features in self.stored:
            if view.keys[0].name not in rows and self._only_looked_up.issuperset(features):
                continue
            if known and all(name in known for name in features):
                continue
            keys = [self._key(key, values) for key in view.keys]
            values |= reader.read(view, features, keys, at)
        return values

    def derive(self, gathered: Columns, fit: Fit) -> Columns:
        """The plan's features, from what `gather` returned."""
        values = dict(gathered)
        for view, features in self._embeddings:
            keys = self._key(view.key, values)
            for feature in features:
                if embedding := fit.embeddings.get(view.table(feature)):
                    values[feature] = embedding.lookup(keys)
                else:
                    values[feature] = np.full((1, view.features[feature]), np.nan, np.float32)
        tables = {name: fit.distributions.get(name, Distribution()) for name in self._distributions}
        for transform in self._transforms:
            inputs = {name: tables[name] if name in tables else values[name] for name in transform.inputs}
            values |= transforms.run(transform, inputs)
        return {feature: values[feature] for feature in self.features}

    def _key(self, key: Key, values: Columns) -> Texts:
        looked_up = values.get(self._lookups.get(key) or key.name)
        texts = values.get(key.name, looked_up)
        if not isinstance(texts, Texts):
            wanted = f"{key.name} or {ID_COLUMN[key.table]}" if key.table else key.name
            raise NextwatchError(f"These features need the join key {wanted}. Add it to the entity rows.")
        if texts is not looked_up and isinstance(looked_up, Texts) and (left_out := columns.is_missing(texts)).any():
            # A row that leaves the key out gets it looked up, whether or not other rows give it.
            return Texts.of(np.where(left_out, looked_up.decode(), texts.decode()).tolist())
        return texts
