"""A request's `filters`: conditions on the columns of the videos."""

import operator
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

import numpy as np
from pydantic import (
    AllowInfNan,
    BaseModel,
    ConfigDict,
    Field,
    Strict,
    StrictBool,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
)

from nextwatch.store import clock
from nextwatch.store.catalogue import Catalogue, Mask
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.columns import DType
from nextwatch.store.features.history import column_dtype
from nextwatch.store.features.spelling import spelled

MAX_COLUMNS, MAX_VALUES = 32, 10_000

Value = StrictBool | StrictInt | StrictStr | Annotated[float, Strict(), AllowInfNan(False)]
Values = Annotated[list[Value], Field(max_length=MAX_VALUES)]

_TIME = re.compile(r"\d{4}-\d\d")
_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


class Condition(BaseModel):
    """All that are given must hold. A missing value meets only `not_in`, and a list is `in` if any item is."""

    model_config = ConfigDict(extra="forbid")

    in_: Values | None = Field(None, alias="in")
    not_in: Values | None = None
    gt: Value | None = None
    gte: Value | None = None
    lt: Value | None = None
    lte: Value | None = None


Filters = Annotated[dict[str, Value | Values | Condition], Field(max_length=MAX_COLUMNS)]

_FILTERS: TypeAdapter[Filters] = TypeAdapter(Filters)


def meeting(filters: Mapping[str, Any], catalogue: Catalogue) -> Mask:
    """Which of the catalogue's rows meet the filters. One more, which is false, stands for any added later."""
    try:
        parsed = _FILTERS.validate_python(filters)
    except ValidationError as error:
        raise NextwatchError(
            f"filters: {'.'.join(map(str, error.errors()[0]['loc'][:1])) or 'this'} is not understood. Give each of at "
            f"most {MAX_COLUMNS} columns a value, a list of at most {MAX_VALUES:,}, or an object with any of in, "
            f"not_in, {', '.join(_ORDERINGS)}."
        ) from error
    size = catalogue.size
    met = np.append(np.ones(size, bool), False)
    for name, given in parsed.items():
        if name not in catalogue.names:
            known = ", ".join(catalogue.names)
            raise NextwatchError(f"filters: no video has the column {name!r}. The columns are {known}.")
        if not isinstance(given, Condition):
            given = Condition.model_validate({"in": given if isinstance(given, list) else [given]})
        if given.in_ is not None:
            met[:size] &= _among(catalogue, name, given.in_, size)
        if given.not_in:
            met[:size] &= ~_among(catalogue, name, given.not_in, size)
        for word, compare in _ORDERINGS.items():
            if (bound := getattr(given, word)) is not None:
                dtype = column_dtype("videos", name) or ("time" if _TIME.match(str(bound)) else "float64")
                if dtype.startswith("text"):
                    raise NextwatchError(f"filters: {name} is text, so {word} has no meaning. Use in or not_in.")
                met[:size] &= compare(catalogue.values(name, dtype).array[:size], _typed(name, bound, dtype))
    return met


def _among(catalogue: Catalogue, name: str, values: list[Any], size: int) -> Mask:
    is_text = any(isinstance(value, str) for value in values)
    dtype = column_dtype("videos", name) or ("text[]" if is_text else "float64")
    wanted = [_typed(name, value, dtype) for value in values]
    if name == "video_id":
        return np.isin(np.arange(size), catalogue.ids.encode(wanted))
    if name == "available" and 1 in wanted:
        # A video that does not say whether it is available, is.
        return ~catalogue.column(name, dtype).among([] if 0 in wanted else [0], size)
    return catalogue.column(name, dtype).among(wanted, size)


def _typed(name: str, value: Any, dtype: DType) -> Any:
    """As the catalogue holds it."""
    if dtype.startswith("text"):
        return spelled(name, str(value), "videos")
    try:
        return clock.to_micros(datetime.fromisoformat(value)) if dtype == "time" else float(value)
    except (TypeError, ValueError, OverflowError) as error:
        kind = "a time such as 2024-03-04T08:00Z" if dtype == "time" else "a number"
        raise NextwatchError(f"filters: {name} is compared with {value!r}, which is not {kind}.") from error
