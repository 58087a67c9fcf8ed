"""Giving the peer the live model and its features, as plain files. Stock Feast computes no aggregates."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.serving.protocol import DATA
from nextwatch.store import clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.definitions import ContextView, DistributionView, EmbeddingView, StoredView, TransformView
from nextwatch.store.features.vocabulary import Texts

# The peer's search may differ a little from ours, so it gets the features of more videos than it needs.
LOADED_CANDIDATES = 700


class Handover:
    """Everything is read as of one moment."""

    def __init__(self, store: FeatureStore) -> None:
        self.store, self.bundle, self.definitions = store, store.models.load(), store.definitions()
        self.now = clock.now()
        self.context = {name: [self.bundle.manifest.usual_context.get(name)] for name in self.definitions.context}
        self.plan = store.plan(self.definitions, [*self.bundle.manifest.features, *self.definitions.service("filters")])

    def read(self, features, users, videos=None):
        rows = {name: Texts.of(values) for name, values in (self.context | {"user_id": users}).items()}
        rows |= {REQUEST_TIME: columns.times(self.now)} | ({} if videos is None else {"video_id": videos})
        plan = self.store.plan(self.definitions, features)
        return self.store.online.read(lambda snapshot: plan.run(rows, snapshot, self.bundle.fit))

    def user_vectors(self, users):
        retriever = self.bundle.retriever
        return retriever.user_vectors(self.read(retriever.spec.inputs.features, users), len(users))

    def write(self, folder: Path, users: list[str]) -> None:
        bundle, queries = self.bundle, self.user_vectors(users)
        videos, catalogue = bundle.retriever.videos, pd.read_parquet(DATA / "videos.parquet").set_index("video_id")
        catalogue = catalogue.loc[videos.vocabulary.terms(), ["channel_id"]].reset_index()
        catalogue.to_parquet(folder / "catalogue.parquet")
        candidates = [bundle.index.search(query, LOADED_CANDIDATES).astype(np.int32) for query in queries]
        keys = catalogue.iloc[np.concatenate(candidates)].assign(user_id=np.repeat(users, LOADED_CANDIDATES))

        stored = self._of_kind(StoredView, self.plan.features)
        asked = zip(users, candidates, strict=True)
        read = [self.read(stored, [user], Texts(rows, videos.vocabulary)) for user, rows in asked]
        unknown = self.read(stored, ["?"], Texts.of(["?"]))
        defaults = {name: _arrow(column)[0].as_py() for name, column in unknown.items()}
        widths = {name: column.shape[1] for name, column in unknown.items() if column.ndim == 2}
        views = []
        for view in self.definitions.stored:
            if features := [name for name in view.features if name in stored]:
                views.append({"name": view.name, "keys": [key.name for key in view.keys], "features": features})
                table = _table(keys[views[-1]["keys"]], {name: [row[name] for row in read] for name in features})
                pq.write_table(_without(table, defaults), folder / f"{view.name}.parquet")

        for name in ("videos.npy", "retriever.onnx", "ranker.onnx", "index.faiss", "projection.npy"):
            shutil.copy(self.store.workspace.data / "models" / bundle.manifest.id / name, folder)
        np.savez(folder / "retriever.npz", **bundle.retriever.tables)
        np.savez(folder / "ranker.npz", **bundle.ranker.tables)
        vocabularies = {name: vocabulary.terms() for name, vocabulary in bundle.fit.vocabularies.items()}
        (folder / "vocabularies.json").write_text(json.dumps(vocabularies))
        spec = self._model() | self._features() | {"views": views, "defaults": defaults, "widths": widths}
        (folder / "handover.json").write_text(json.dumps(spec))

    def _model(self):
        retriever, ranker = self.bundle.retriever.spec, self.bundle.ranker.spec
        request = self.context | {REQUEST_TIME: [self.now]}
        inputs = {"retriever": retriever.inputs.model_dump(), "ranker": ranker.inputs.model_dump()}
        effort = self.bundle.index.spec.users.model_dump(include={"probes", "shortlist"})
        return inputs | effort | {"offset": ranker.offset, "heads": ranker.heads.model_dump(), "request": request}

    def _features(self):
        definitions, fit, features = self.definitions, self.bundle.fit, self.plan.features
        view_of, by_video = definitions.view_of, self.plan.by_video
        embeddings = {}
        for name in self._of_kind(EmbeddingView, features):
            table, key = fit.embeddings[view_of[name].table(name)], definitions.lookup(view_of[name].key)
            embeddings[name] = {"key": key, "terms": table.vocabulary.terms(), "vectors": table.vectors.tolist()}
        return {
            "dtypes": {name: definitions.dtype(name) for name in [*view_of, REQUEST_TIME]},
            "embeddings": embeddings,
            "distributions": {
                name: {part: values.tolist() for part, values in vars(fit.distributions[name]).items()}
                for name in self._of_kind(DistributionView, features)
            },
            "transforms": {view_of[n].name: view_of[n].model_dump() for n in self._of_kind(TransformView, features)},
            "user": self._steps([name for name in features if name not in by_video]),
            "video": self._steps([name for name in features if name in by_video]),
        }

    def _steps(self, features):
        derived = self._of_kind(TransformView, features)
        return {
            "given": [*self._of_kind(StoredView | ContextView, features), REQUEST_TIME],
            "embeddings": self._of_kind(EmbeddingView, features),
            "transforms": list(dict.fromkeys(self.definitions.view_of[name].name for name in derived)),
            "derived": [name for name in derived if name in features],
        }

    def _of_kind(self, kind, features):
        """Among these features and all that they are computed from."""
        return [name for name in self.definitions.needs(features) if isinstance(self.definitions.view_of[name], kind)]


def _arrow(column):
    values = columns.to_arrow(column)
    in_micros = {"time": pa.int64(), "time[]": pa.list_(pa.int64())}.get(columns.dtype_of(column))
    if pa.types.is_large_list(values.type):
        values = values.cast(pa.list_(values.type.value_type))
    return values.cast(in_micros or values.type)


def _table(keys: pd.DataFrame, pieces) -> pa.Table:
    """One row a key. Each feature has a piece for each user."""
    first = np.flatnonzero(~keys.duplicated())
    owner, place = np.divmod(first, LOADED_CANDIDATES)
    places = np.split(place, owner.searchsorted(range(1, len(keys) // LOADED_CANDIDATES)))
    table = {name: pa.array(column.iloc[first]) for name, column in keys.items()}
    for name, own in pieces.items():
        taken = (columns.broadcast(piece, LOADED_CANDIDATES)[rows] for piece, rows in zip(own, places, strict=True))
        table[name] = pa.concat_arrays([_arrow(piece) for piece in taken])
    return pa.table(table | {"known_at": pa.repeat(pa.scalar(1, pa.timestamp("s", "UTC")), len(first))})


def _without(table: pa.Table, defaults) -> pa.Table:
    """Leave out the keys that have had no event, for which stock Feast would hold no row."""
    features = [name for name in table.column_names if name in defaults]
    empty = {name: defaults[name] for name in features}
    return table.filter([row != empty for row in table.select(features).to_pylist()])
