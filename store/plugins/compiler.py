"""From Feast's registry to `Definitions`. What could not be computed exactly is refused here, by name."""

from collections.abc import Iterator, Sequence
from typing import Any

from feast import Field
from feast.feature_view import DUMMY_ENTITY_NAME
from feast.protos.feast.core.Registry_pb2 import Registry
from feast.transformation.udf_rehydrate import resolve_udf

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import capture, checks
from nextwatch.store.features.aggregations import AnyAggregation, FileValue, Latest
from nextwatch.store.features.columns import REQUEST_TIME, DType
from nextwatch.store.features.definitions import (
    ContextView,
    Definitions,
    DistributionView,
    EmbeddingView,
    Key,
    StoredView,
    TransformView,
    View,
    ViewFile,
    keys_of,
)
from nextwatch.store.plugins import tags
from nextwatch.store.plugins.types import dtype_of_field, missable
from nextwatch.store.tables import ID_COLUMN


def compile_registry(registry: Registry) -> Definitions:
    if others := [view.spec.name for view in (*registry.stream_feature_views, *registry.label_views)]:
        raise NextwatchError(f"{others[0]} is a kind of view that nextwatch cannot compute. Use `view`.")
    keys = {e.spec.name: Key(name=e.spec.join_key, **tags.read(e.spec.tags)) for e in registry.entities}
    views: list[View] = [
        _view(view.spec, keys) for view in registry.feature_views if tags.read(view.spec.tags).get("kind") != "push"
    ]
    views += [_transform(view.spec) for view in registry.on_demand_feature_views]
    views += _request_sources(registry, views)
    views += _lookups(views)
    services = {
        service.spec.name: tuple(
            f"{projection.feature_view_name}:{feature.name}"
            for projection in service.spec.features
            for feature in projection.feature_columns
        )
        for service in registry.feature_services
    }
    definitions = Definitions(views=tuple(sorted(views, key=lambda view: view.name)), services=services)
    checks.check(definitions)
    for service in registry.feature_services:
        if any(projection.join_key_map or projection.feature_view_name_alias for projection in service.spec.features):
            raise NextwatchError(f"The service {service.spec.name} renames a view or a key. Declare another view.")
    return definitions


def _view(spec: Any, entities: dict[str, Key]) -> View:
    own = tags.read(spec.tags)
    keys = [entities[name] for name in spec.entities if name != DUMMY_ENTITY_NAME]
    match own.get("kind"):
        case "stored":
            return _stored(spec, keys)
        case "context":
            return ContextView(name=spec.name, features=_dtypes(spec.features))
        case "distributions":
            fitted = {field.name: tags.read(field.tags)["of"] for field in spec.features}
            return DistributionView(name=spec.name, features=fitted)
        case "embedding":
            sizes = {field.name: field.vector_length for field in spec.features}
            return EmbeddingView(name=spec.name, key=Key(name=keys[0].name, table=own["table"]), features=sizes)
    return _over_file(spec, keys)


def _over_file(spec: Any, keys: list[Key]) -> StoredView:
    source, ttl = spec.batch_source, spec.ttl.ToTimedelta()
    is_plain = not (spec.HasField("stream_source") or spec.HasField("feature_transformation") or spec.source_views)
    if not (is_plain and source.file_options.uri) or "://" in source.file_options.uri:
        raise NextwatchError(
            f"{spec.name} cannot be computed. Declare a view over the log with `view`, "
            "or an ordinary FeatureView over a FileSource with a local Parquet file."
        )
    features: dict[str, AnyAggregation] = {}
    for field, dtype in zip(spec.features, _dtypes(spec.features).values(), strict=True):
        if dtype == "time[]" or (dtype.endswith("[]") and not field.vector_length):
            raise NextwatchError(f"{spec.name}:{field.name} must be a list of numbers or texts, with a vector_length.")
        items = field.vector_length if dtype.endswith("[]") else 1
        features[field.name] = FileValue(f"file.{field.name}", holds=missable(dtype), items=items, window=ttl or None)
    file = ViewFile(
        path=source.file_options.uri,
        timestamp=source.timestamp_field,
        created=source.created_timestamp_column,
        renamed={ours: theirs for theirs, ours in source.field_mapping.items()},
    )
    return StoredView(name=spec.name, table="files", keys=_in_order(spec, keys), features=features, file=file)


def _in_order(spec: Any, keys: list[Key]) -> tuple[Key, ...]:
    """A request has one user and many videos, so a pair's state is kept under the user."""
    if len(keys) not in (1, 2):
        raise NextwatchError(f"{spec.name} is by {len(keys)} entities. A view is by one entity or a pair.")
    return tuple(sorted(keys, key=lambda key: (key.name != "user_id", key.name)))


def _stored(spec: Any, keys: list[Key]) -> StoredView:
    view = StoredView(
        name=spec.name,
        keys=_in_order(spec, keys),
        features={field.name: tags.AGGREGATION.validate_python(tags.read(field.tags)) for field in spec.features},
        **tags.read(spec.batch_source.tags),
    )
    checks.check_aggregations(view)
    return view


def _transform(spec: Any) -> TransformView:
    function = spec.feature_transformation.user_defined_function
    own = tags.read(spec.tags)
    if "inputs" in own:
        source, style, inputs = function.body_text, "arrays", own["inputs"]
    elif spec.mode in ("pandas", "python") and not (spec.aggregations or spec.write_to_online_store):
        udf = resolve_udf(udf_string=function.body_text, body=function.body, preferred_name=function.name)
        source = capture.self_contained(udf, function.body_text)
        style = "singleton" if spec.singleton else spec.mode
        inputs = sorted(
            field.name
            for origin in spec.sources.values()
            for field in (
                *origin.feature_view_projection.feature_columns,
                *origin.request_data_source.request_data_options.schema,
            )
        )
    else:
        raise NextwatchError(f"{spec.name} must be a function in pandas or python mode, run when it is read.")
    return TransformView(name=spec.name, source=source, style=style, inputs=inputs, features=_dtypes(spec.features))


def _request_sources(registry: Registry, views: Sequence[View]) -> list[ContextView]:
    """The fields of Feast's own RequestSources are context too."""
    taken = {
        REQUEST_TIME,
        *(name for view in views if isinstance(view, ContextView) for name in view.features),
    }
    found = []
    for source in sorted(registry.data_sources, key=lambda source: source.name):
        if fields := [field for field in source.request_data_options.schema if field.name not in taken]:
            taken.update(field.name for field in fields)
            found.append(ContextView(name=source.name, features=_dtypes(fields)))
    return found


def _lookups(views: Sequence[View]) -> Iterator[StoredView]:
    """A view for each looked-up key that no declared feature holds."""
    declared = Definitions(views=tuple(views))
    for key in {key for view in views for key in keys_of(view)}:
        if key.table and not declared.lookup(key):
            name, by = f"{key.table}.{key.name}", Key(name=ID_COLUMN[key.table])
            yield StoredView(name=name, table=key.table, keys=(by,), features={name: Latest(key.name, dtype="text")})


def _dtypes(fields: Sequence[Any]) -> dict[str, DType]:
    return {field.name: dtype_of_field(field.name, Field.from_proto(field).dtype) for field in fields}
