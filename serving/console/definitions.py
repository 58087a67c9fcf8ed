"""The applied views and their features, as they were declared."""

import json
from dataclasses import MISSING, fields
from datetime import timedelta
from typing import Any

from nextwatch.store.features.aggregations import Aggregation
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.definitions import (
    Definitions,
    DistributionView,
    EmbeddingView,
    StoredView,
    TransformView,
    View,
    keys_of,
)

_UNITS = {"days": timedelta(days=1), "hours": timedelta(hours=1), "minutes": timedelta(minutes=1)}


def describe(definitions: Definitions) -> list[dict[str, Any]]:
    services = {name: set(map(definitions.resolve, refs)) for name, refs in definitions.services.items()}
    return [
        {
            "name": view.name,
            "kind": view.kind,
            "keys": [key.name for key in keys_of(view)],
            "tables": _tables(definitions, view),
            "is_fitted": any(_is_fitted(definitions.view_of[name]) for name in definitions.needs(view.features)),
            "source": view.source if isinstance(view, TransformView) else None,
            "inputs": [definitions.ref(name) for name in _inputs(view)],
            "features": [
                {
                    "name": name,
                    "dtype": view.dtype(name),
                    "definition": _definition(view, name),
                    "services": [service for service, listed in services.items() if name in listed],
                }
                for name in view.features
            ],
        }
        for view in definitions.views
    ]


def _tables(definitions: Definitions, view: View) -> list[str]:
    """Those of the log that keep it current."""
    if isinstance(view, StoredView):
        return [view.table]
    return sorted({table for name in _inputs(view) for table in _tables(definitions, definitions.view_of[name])})


def _is_fitted(view: View) -> bool:
    return isinstance(view, EmbeddingView | DistributionView)


def _inputs(view: View) -> list[str]:
    return [name for name in view.inputs if name != REQUEST_TIME] if isinstance(view, TransformView) else []


def _definition(view: View, feature: str) -> str:
    if isinstance(view, StoredView):
        return _call(view.features[feature])
    if isinstance(view, TransformView):
        return f"{view.name}({', '.join(view.inputs)})"
    if isinstance(view, EmbeddingView):
        return f"{view.features[feature]} dimensions for each {view.key.name}, fitted on what is watched together"
    if isinstance(view, DistributionView):
        return f"Fitted on {view.features[feature]}"
    return "Sent with the request"


def _call(aggregation: Aggregation) -> str:
    arguments = [json.dumps(aggregation.column)] if aggregation.column else []
    for field in fields(aggregation):
        value = getattr(aggregation, field.name)
        if value and field.name not in ("column", "dtype") and (field.default is MISSING or value != field.default):
            arguments.append(f"{field.name}={_span(value) if isinstance(value, timedelta) else json.dumps(value)}")
    return f"{type(aggregation).__name__}({', '.join(arguments)})"


def _span(span: timedelta) -> str:
    whole = ((span // size, unit) for unit, size in _UNITS.items() if not span % size)
    count, unit = next(whole, (span.total_seconds(), "seconds"))
    return f"{count:g} {unit.removesuffix('s') if count == 1 else unit}"
