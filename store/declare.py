"""What `feature_repo/` declares features with. Each helper returns an ordinary Feast object."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from feast import Entity, FeatureView, Field, OnDemandFeatureView, PushSource, ValueType
from feast.types import FeastType

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import capture, columns, history, transforms
from nextwatch.store.features.aggregations import Aggregation, Count, Last, Latest, Max, Mean, Min, Sum, Vector
from nextwatch.store.features.columns import REQUEST_TIME, DType
from nextwatch.store.features.fit import Distribution
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.plugins import tags
from nextwatch.store.plugins.source import LogSource
from nextwatch.store.plugins.types import dtype_of_field, feast_type, missable
from nextwatch.store.tables import ID_COLUMN

__all__ = [
    "Count",
    "Distribution",
    "Last",
    "Latest",
    "LogSource",
    "Max",
    "Mean",
    "Min",
    "Sum",
    "Vector",
    "context_view",
    "distribution_view",
    "embedding_view",
    "entity",
    "pushes",
    "transform",
    "view",
]

_SAMPLE_ROWS = 3


def entity(name: str, join_key: str, *, looked_up_in: LogSource | None = None) -> Entity:
    """With `looked_up_in`, the key is a column of the videos or the users, and callers can leave it out."""
    spec = {"table": looked_up_in.table if looked_up_in else None}
    return Entity(name=name, join_keys=[join_key], value_type=ValueType.STRING, tags=tags.write(spec))


def view(name: str, source: LogSource, /, *, by: Entity | Sequence[Entity], **features: Aggregation) -> FeatureView:
    """Aggregations of a source by one entity or a pair. Each keyword names a feature."""
    fields = []
    for feature, aggregation in features.items():
        if not isinstance(aggregation, Aggregation):
            raise NextwatchError(f"{name}:{feature} must be an aggregation, such as Count(on='click').")
        known = aggregation.column and history.column_dtype(source.table, aggregation.column)
        if known and hasattr(aggregation, "dtype"):
            aggregation = replace(aggregation, dtype=known)  # type: ignore[call-arg]
        spec = tags.AGGREGATION.dump_python(aggregation, mode="json")  # type: ignore[arg-type]
        size = aggregation.size if isinstance(aggregation, Vector) else 0
        fields.append(
            Field(name=feature, dtype=feast_type(aggregation.gives), vector_length=size, tags=tags.write(spec))
        )
    entities = [by] if isinstance(by, Entity) else list(by)
    return FeatureView(name=name, entities=entities, schema=fields, source=source, tags=tags.write({"kind": "stored"}))


def pushes(source: LogSource) -> FeatureView:
    """Let Feast's `push` add live rows to a source, under the name of its table. The view has no features to read."""
    always_there = Field(name=ID_COLUMN.get(source.table, "user_id"), dtype=feast_type("text"))
    inlet = PushSource(name=source.table, batch_source=source)
    return FeatureView(name=source.table, schema=[always_there], source=inlet, tags=tags.write({"kind": "push"}))


def context_view(name: str, /, **features: FeastType) -> FeatureView:
    """Values that come with a request. Training reads them from the events' columns of the same names."""
    fields = [
        Field(name=key, dtype=feast_type(missable(dtype_of_field(key, dtype)))) for key, dtype in features.items()
    ]
    return FeatureView(name=name, schema=fields, tags=tags.write({"kind": "context"}))


def distribution_view(name: str, /, **features: str) -> FeatureView:
    """Distributions that training fits, each of the feature named. Transforms get them as `Distribution`."""
    fields = [
        Field(name=feature, dtype=feast_type("float64[]"), tags=tags.write({"of": of}))
        for feature, of in features.items()
    ]
    return FeatureView(name=name, schema=fields, tags=tags.write({"kind": "distributions"}))


def embedding_view(name: str, /, *, by: Entity, looked_up_in: LogSource, **features: int) -> FeatureView:
    """Vectors that training fits for a column of the videos, from which values the same users watch.

    Each keyword names a feature and gives its number of dimensions.
    """
    fields = [
        Field(name=feature, dtype=feast_type("float32[]"), vector_length=size) for feature, size in features.items()
    ]
    spec = {"kind": "embedding", "table": looked_up_in.table}
    return FeatureView(name=name, entities=[by], schema=fields, tags=tags.write(spec))


def transform(*sources: FeatureView) -> Callable[[Callable[..., Any]], OnDemandFeatureView]:
    """Make a function an on-demand view of the same name.

    Its parameters name features of `sources`, or `event_timestamp`, and arrive as NumPy arrays. It
    returns a dict of arrays, one a new feature. A row's result must depend on that row alone.
    """

    def declare(function: Callable[..., Any]) -> OnDemandFeatureView:
        name, source = function.__name__, capture.self_contained(function)
        offered = {field.name: _sample(view, field) for view in sources for field in view.features}
        offered[REQUEST_TIME] = _sample_values("time")
        parameters = inspect.signature(function).parameters.values()
        inputs = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
        if unknown := [parameter for parameter in inputs if parameter not in offered]:
            raise NextwatchError(
                f"The transform {name} takes {unknown[0]}, which its sources lack. They have {', '.join(offered)}."
            )
        udf = transforms.load(source)
        outputs = _try_out(name, udf, {parameter: offered[parameter] for parameter in inputs})
        used = [(view, [field.name for field in view.features if field.name in inputs]) for view in sources]
        return _ArrayView(
            name=name,
            sources=[view[names] for view, names in used if names] or list(sources),
            schema=[Field(name=feature, dtype=feast_type(dtype)) for feature, dtype in outputs.items()],
            mode="python",
            udf=udf,  # type: ignore[arg-type]
            udf_string=source,
            description=inspect.getdoc(function) or "",
            tags=tags.write({"inputs": inputs}),
        )

    return declare


class _ArrayView(OnDemandFeatureView):
    def infer_features(self) -> None:
        """Feast would try the function on lists. `transform` has tried it on arrays."""


def _try_out(name: str, function: Callable[..., Any], inputs: transforms.Inputs) -> dict[str, DType]:
    """The types of a transform's features, once a sample shows that a row gets the same alone as in a batch."""
    together = transforms.call_with_arrays(function, inputs, _SAMPLE_ROWS)
    if not isinstance(together, dict) or any(np.shape(v)[:1] != (_SAMPLE_ROWS,) for v in together.values()):
        raise NextwatchError(f"The transform {name} must return a dict of arrays, each with one value a row.")
    for row in range(_SAMPLE_ROWS):
        one = {key: value if isinstance(value, Distribution) else value[row : row + 1] for key, value in inputs.items()}
        for feature, alone in transforms.call_with_arrays(function, one, 1).items():
            if repr(np.asarray(alone)[0].tolist()) != repr(np.asarray(together[feature])[row].tolist()):
                raise NextwatchError(
                    f"{name}:{feature} differs between a row alone and in a batch, so training and serving "
                    "would disagree. Compute it from the row's own inputs; to normalise, use a distribution_view."
                )
    return {feature: columns.dtype_of(np.asarray(values)) for feature, values in together.items()}


def _sample(view: FeatureView, field: Field) -> columns.Column | Distribution:
    if tags.read(view.tags).get("kind") == "distributions":
        return Distribution.of(np.arange(10))
    dtype = dtype_of_field(field.name, field.dtype)
    dtype = dtype if tags.read(view.tags) else missable(dtype)
    return _sample_values(dtype, field.vector_length or 2)


def _sample_values(dtype: DType, width: int = 1) -> columns.Column:
    numbers = np.array([1, 2, 7])
    if dtype.endswith("[]"):
        numbers = numbers[:, None] + np.arange(width)
    if columns.scalar_of(dtype) == "text":
        return Texts.of([str(number) for number in range(numbers.max() + 1)])[numbers]
    return numbers.astype(columns.numpy_type(dtype))
