"""From Feast's registry to `Definitions`. What could not be computed exactly is refused here, by name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from feast import Field
from feast.feature_view import DUMMY_ENTITY_NAME
from feast.protos.feast.core.Registry_pb2 import Registry
from feast.transformation.udf_rehydrate import resolve_udf

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import capture, history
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
from nextwatch.store.features.filters import FILTERS
from nextwatch.store.plugins import tags
from nextwatch.store.plugins.types import dtype_of_field, missable
from nextwatch.store.tables import ID_COLUMN


def compile_registry(registry: Registry) -> Definitions:
    for other in (*registry.stream_feature_views, *registry.label_views):
        raise NextwatchError(f"{other.spec.name} is a kind of view that nextwatch cannot compute. Use `view`.")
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
    _check_names(definitions)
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
    for name, aggregation in view.features.items():
        known = aggregation.column and history.column_dtype(view.table, aggregation.column)
        if known and aggregation.reads not in (known, "int64"):
            raise NextwatchError(f"{view.name}:{name} needs numbers, and {aggregation.column} holds {known}.")
        if not known and aggregation.reads == "text[]":
            raise NextwatchError(f"{view.name}:{name} reads {aggregation.column} as a list, but it is kept as text.")
        for column in aggregation.where:
            if history.column_dtype(view.table, column) in ("text[]", "time"):
                raise NextwatchError(f"{view.name}:{name} filters on {column}. `where` compares texts and numbers.")
        is_attribute = isinstance(aggregation, Latest) and not (aggregation.on or aggregation.window)
        if view.table != "events" and not (is_attribute and keys == [Key(name=ID_COLUMN[view.table])]):
            raise NextwatchError(
                f"{view.name}:{name} is over the {view.table}, so it must be Latest(column), "
                f"with no event kind or window, by {ID_COLUMN[view.table]} alone."
            )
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


def _check_names(definitions: Definitions) -> None:
    keys = {REQUEST_TIME, *(key.name for view in definitions.views for key in keys_of(view))}
    looked_up = {key.name for view in definitions.views for key in keys_of(view) if key.table}
    for name in looked_up & definitions.request_columns.keys() - definitions.context.keys():
        raise NextwatchError(f"Two entities have the join key {name}, and only one is looked up. Rename one's column.")
    for ref in definitions.services.get("filters", ()):
        if definitions.resolve(ref) not in FILTERS:
            raise NextwatchError(f"The service filters lists {ref}. The scorer acts on {', '.join(FILTERS)} only.")
    for name, count in Counter(name for view in definitions.views for name in view.features).items():
        is_context_key = name in definitions.context and name != REQUEST_TIME and name not in looked_up
        if count > 1 or (name in keys and not is_context_key):
            refs = [f"{view.name}:{name}" for view in definitions.views if name in view.features]
            clash = " and ".join(refs) if count > 1 else f"{refs[0]} and a join key"
            raise NextwatchError(f"{clash} have the same name. Feature names are unique across views.")
    for view in definitions.views:
        if isinstance(view, DistributionView):
            for name, of in view.features.items():
                if definitions.dtype(definitions.resolve(of)) not in ("int64", "float64", "float32"):
                    raise NextwatchError(f"{view.name}:{name} is fitted on {of}, which is not a number.")
    for listed in definitions.services.values():
        definitions.needs(map(definitions.resolve, listed))


def _dtypes(fields: Sequence[Any]) -> dict[str, DType]:
    return {field.name: dtype_of_field(field.name, Field.from_proto(field).dtype) for field in fields}
