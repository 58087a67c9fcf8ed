"""Running a transform: the same function, called the same way, in training and in serving."""

import ast
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Column, Columns, DType
from nextwatch.store.features.definitions import TransformView
from nextwatch.store.features.fit import Distribution
from nextwatch.store.features.vocabulary import Texts

Inputs = Mapping[str, Column | Distribution]


@lru_cache(maxsize=256)
def load(source: str) -> Callable[..., Any]:
    """The function that a transform's source defines last."""
    module = ast.parse(source)
    namespace: dict[str, Any] = {}
    exec(compile(module, "<transform>", "exec"), namespace)
    function: Callable[..., Any] = namespace[module.body[-1].name]  # type: ignore[attr-defined]
    return function


def run(view: TransformView, inputs: Inputs) -> Columns:
    # A single row stands for any number of them, which may be none.
    rows = max({len(value) for value in inputs.values() if not isinstance(value, Distribution)} - {1}, default=1)
    try:
        call = call_with_arrays if view.style == "arrays" else _call_as_feast_does(view.style)
        outputs = call(load(view.source), inputs, rows)
        return {name: _column(outputs[name], dtype, rows) for name, dtype in view.features.items()}
    except Exception as error:
        raise NextwatchError(
            f"The transform {view.name} failed with {type(error).__name__}: {error}. Mend it in feature_repo/."
        ) from error


def call_with_arrays(function: Callable[..., Any], inputs: Inputs, rows: int) -> Any:
    """Texts arrive as arrays of `str` and None. Inputs are read-only, since other features share them."""
    arguments: dict[str, Any] = dict(inputs)
    for name, value in inputs.items():
        if not isinstance(value, Distribution):
            array = value.decode() if isinstance(value, Texts) else value
            array = array.view() if len(array) == rows else array.repeat(rows, axis=0)
            array.setflags(write=False)
            arguments[name] = array
    with np.errstate(all="ignore"):
        return function(**arguments)


def _call_as_feast_does(style: str) -> Callable[[Callable[..., Any], Inputs, int], Any]:
    def call(function: Callable[..., Any], inputs: Inputs, rows: int) -> Any:
        table = pa.table(
            {
                name: columns.to_arrow(columns.broadcast(value, rows))
                for name, value in inputs.items()
                if not isinstance(value, Distribution)
            }
        )
        if style == "singleton":
            return pa.Table.from_pylist([function(row) for row in table.to_pylist()])
        return function(table.to_pandas() if style == "pandas" else table.to_pydict())

    return call


def _column(values: Any, dtype: DType, rows: int) -> Column:
    if len(values) != rows:
        raise ValueError(f"it returned {len(values)} values for {rows} rows")
    if isinstance(values, np.ndarray):
        if values.dtype == columns.numpy_type(dtype) and not values.dtype.hasobject:
            return columns.canonical(values)
        values = values.tolist()
    arrow = values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
    return columns.from_arrow(arrow, dtype)
