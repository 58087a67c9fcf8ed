"""An online response that stays in columns, and builds Feast's protocol buffer only if asked for it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from feast.online_response import TIMESTAMP_POSTFIX, OnlineResponse
from feast.protos.feast.serving.ServingService_pb2 import FieldStatus, GetOnlineFeaturesResponse
from feast.protos.feast.types.Value_pb2 import Value
from feast.type_map import python_values_to_proto_values
from feast.value_type import ValueType

from nextwatch.store.clock import SECOND
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.plugins.entity_rows import entity_array
from nextwatch.store.plugins.types import feast_type

_Vector = GetOnlineFeaturesResponse.FeatureVector


class ColumnResponse(OnlineResponse):
    """The entity rows as they were given, then the features. A value's timestamp is the request's."""

    def __init__(self, given: dict[str, list[Any]], features: Columns, rows: Columns) -> None:
        self._given = {name: values for name, values in given.items() if name not in features}
        self._features = features
        self._size = len(next(iter(given.values())))
        self._at = rows[REQUEST_TIME]

    def to_dict(self, include_event_timestamps: bool = False) -> dict[str, Any]:
        values = {name: columns.to_list(column, self._size) for name, column in self._features.items()}
        return self._given | values | self._timestamps(include_event_timestamps)

    def to_arrow(self, include_event_timestamps: bool = False) -> pa.Table:
        values = {
            name: columns.to_arrow(columns.broadcast(column, self._size)) for name, column in self._features.items()
        }
        given = {name: entity_array(name, column) for name, column in self._given.items()}
        return pa.table(given | values | self._timestamps(include_event_timestamps))

    def to_df(self, include_event_timestamps: bool = False) -> pd.DataFrame:
        return self.to_arrow(include_event_timestamps).to_pandas()

    @cached_property
    def proto(self) -> GetOnlineFeaturesResponse:  # type: ignore[override]
        response = GetOnlineFeaturesResponse()
        response.metadata.feature_names.val.extend([*self._given, *self._features])
        times = _Vector(event_timestamps=[{"seconds": second} for second in self._seconds()]).SerializeToString()
        parts = [_encoded(values, ValueType.UNKNOWN) for values in self._given.values()]
        for column in self._features.values():
            kind = feast_type(columns.dtype_of(column)).to_value_type()
            parts.append(_encoded(columns.to_list(column, len(column)), kind) * (self._size // max(len(column), 1)))
        for part in parts:
            response.results.add().MergeFromString(part + times)
        return response

    def _timestamps(self, wanted: bool) -> dict[str, list[int]]:
        names = [*self._given, *self._features] if wanted else []
        return {name + TIMESTAMP_POSTFIX: self._seconds() for name in names}

    def _seconds(self) -> list[int]:
        return columns.to_list(np.asarray(self._at).view(np.int64) // SECOND, self._size)


def _encoded(values: list[Any], kind: ValueType) -> bytes:
    """Messages laid end to end read as one with all their rows, so a row that stands for all is encoded once."""
    present = [value for value in values if value is not None]
    encoded = iter(python_values_to_proto_values(present, kind) if present else ())
    return _Vector(
        values=[Value() if value is None else next(encoded) for value in values],
        statuses=[FieldStatus.NOT_FOUND if value is None else FieldStatus.PRESENT for value in values],
    ).SerializeToString()
