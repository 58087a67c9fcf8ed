"""The aggregations that a feature can declare.

Each splits an event's value into integers, one for each of its folds, and makes the feature from
what the folds return. The offline join and the online store share all of it.
"""

from typing import Annotated

from pydantic import Field

from nextwatch.store.features.aggregations.base import Aggregation, Part, Window
from nextwatch.store.features.aggregations.file_value import FileValue
from nextwatch.store.features.aggregations.totals import Count, Mean, Sum
from nextwatch.store.features.aggregations.values import Last, Latest, Max, Min
from nextwatch.store.features.aggregations.vector import Vector, to_bytes

__all__ = [
    "Aggregation",
    "AnyAggregation",
    "Count",
    "FileValue",
    "Last",
    "Latest",
    "Max",
    "Mean",
    "Min",
    "Part",
    "Sum",
    "Vector",
    "Window",
    "to_bytes",
]

AnyAggregation = Annotated[
    Count | Sum | Mean | Max | Min | Latest | FileValue | Vector | Last, Field(discriminator="kind")
]
