"""What Feast's own fields cannot say is kept as JSON in a tag, which `feast apply` stores and compares."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from nextwatch.store.features.aggregations import AnyAggregation

AGGREGATION: TypeAdapter[AnyAggregation] = TypeAdapter(AnyAggregation)

_TAG = "nextwatch"


def write(spec: Mapping[str, Any]) -> dict[str, str]:
    return {_TAG: json.dumps(spec, sort_keys=True)}


def read(tags: Mapping[str, str]) -> dict[str, Any]:
    spec: dict[str, Any] = json.loads(tags.get(_TAG, "{}"))
    return spec
