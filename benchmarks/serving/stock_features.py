"""The workspace's features in stock Feast, from what handover.py left in the working folder.

Each stored view is a `FeatureView`. The transforms that depend on the video are one on-demand view in Python mode,
which is Feast's fastest. The fitted tables stay in the process, and the user's own transforms are called directly.
"""

import json
from pathlib import Path

import numpy as np
from feast import Entity, FeatureService, FeatureView, Field, FileSource, RequestSource, ValueType
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Array, Bool, Float64, Int64, String

SPEC = json.loads(Path("handover.json").read_text())
DTYPES, USER, VIDEO = SPEC["dtypes"], SPEC["user"], SPEC["video"]

# Times are microseconds, as stock's timestamps lose their fraction online. To it, a Python float is always a Float64.
FEAST_TYPES = {"int64": Int64, "float64": Float64, "float32": Float64, "bool": Bool, "time": Int64, "text": String}
NUMPY_TYPES = {"time": "datetime64[us]", "text": object}


class Distribution:
    def __init__(self, knots, shares):
        self.knots, self.shares = np.array(knots), np.append(shares, 1.0)

    def share_below(self, values):
        return np.where(values == values, self.shares[self.knots.searchsorted(values)], np.nan)


class Embedding:
    def __init__(self, key, terms, vectors):
        self.key, self.rows = key, {term: row for row, term in enumerate(terms)}
        self.vectors = np.array([*vectors, [np.nan] * len(vectors[0])], np.float32)

    def __call__(self, values):
        return self.vectors[[self.rows.get(term, -1) for term in values[self.key]]]


def compiled(source):
    namespace = {}
    exec(source, namespace)
    return namespace.popitem()[1]


DISTRIBUTIONS = {name: Distribution(**table) for name, table in SPEC["distributions"].items()}
EMBEDDINGS = {name: Embedding(**table) for name, table in SPEC["embeddings"].items()}
TRANSFORMS = {name: (compiled(view["source"]), view["inputs"]) for name, view in SPEC["transforms"].items()}


def array(name, values):
    """A key with no row gets the value that the feature has without events. Lists are padded on the left."""
    scalar = DTYPES[name].removesuffix("[]")
    if scalar != DTYPES[name]:
        values = [items or [] for items in values]
        width = max(SPEC["widths"].get(name, 1), *map(len, values))
        values = [[None] * (width - len(items)) + items for items in values]
    elif (default := SPEC["defaults"].get(name)) is not None:
        values = [default if value is None else value for value in values]
    return np.array(values, NUMPY_TYPES.get(scalar, scalar))


def arrays(answer, names, embeddings):
    values = {name: array(name, answer[name]) for name in names}
    return values | {name: EMBEDDINGS[name](values) for name in embeddings}


def transformed(values, transforms):
    values = values | DISTRIBUTIONS
    with np.errstate(all="ignore"):
        for function, inputs in map(TRANSFORMS.get, transforms):
            values |= function(**{name: values[name] for name in inputs})
    return values


def fields(names):
    types = {name: FEAST_TYPES[DTYPES[name].removesuffix("[]")] for name in names}
    return [Field(name=name, dtype=Array(kind) if "[]" in DTYPES[name] else kind) for name, kind in types.items()]


def view(name, keys, features):
    source = FileSource(name=name, path=str(Path(f"{name}.parquet").resolve()), timestamp_field="known_at")
    return FeatureView(name=name, entities=[ENTITIES[key] for key in keys], schema=fields(features), source=source)


def projections(names):
    chosen = ((view, [field.name for field in view.features if field.name in names]) for view in VIEWS)
    return [view[features] for view, features in chosen if features]


KEYS = dict.fromkeys(key for stored in SPEC["views"] for key in stored["keys"])
ENTITIES = {key: Entity(name=key, join_keys=[key], value_type=ValueType.STRING) for key in KEYS}
VIEWS = [view(**stored) for stored in SPEC["views"]]


def on_demand(inputs):
    values = arrays(inputs | {"event_timestamp": inputs["asked_at"]}, VIDEO["given"], VIDEO["embeddings"])
    values = transformed(values, VIDEO["transforms"])
    return {name: values[name].tolist() for name in VIDEO["derived"]}


@on_demand_feature_view(
    sources=[*projections(VIDEO["given"]), RequestSource(name="request", schema=[Field(name="asked_at", dtype=Int64)])],
    schema=fields(VIDEO["derived"]),
    mode="python",
)
def derived(inputs):
    # Feast pickles this function, and would take along every table that it named.
    from benchmarks.serving import stock_features

    return stock_features.on_demand(inputs)


SERVICES = [
    FeatureService(name="user", features=projections(USER["given"])),
    FeatureService(name="stored", features=projections(VIDEO["given"])),
    FeatureService(name="ranking", features=[*projections(VIDEO["given"]), derived]),
]
EVERYTHING = [*ENTITIES.values(), *VIEWS, derived, *SERVICES]
