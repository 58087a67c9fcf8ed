"""Feast's types and ours."""

from feast import types

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.columns import DType, scalar_of

_FEAST = {
    "int64": types.Int64,
    "float64": types.Float64,
    "float32": types.Float32,
    "bool": types.Bool,
    "time": types.UnixTimestamp,
    "text": types.String,
}
_OURS = {feast: ours for ours, feast in _FEAST.items()} | {types.Int32: "int64"}


def feast_type(dtype: DType) -> types.FeastType:
    if scalar_of(dtype) not in _FEAST:
        raise NextwatchError(f"A feature cannot be of type {dtype}. Use one of {', '.join(_FEAST)}.")
    scalar = _FEAST[scalar_of(dtype)]
    return types.Array(scalar) if dtype.endswith("[]") else scalar


def dtype_of_field(name: str, dtype: types.FeastType) -> DType:
    scalar = dtype.base_type if isinstance(dtype, types.Array) else dtype
    if not isinstance(scalar, types.PrimitiveFeastType) or scalar not in _OURS:
        raise NextwatchError(f"{name} cannot be of type {dtype}. Use one of {', '.join(map(str, _OURS))}.")
    return _OURS[scalar] + "[]" * isinstance(dtype, types.Array)


def missable(dtype: DType) -> DType:
    """The type to serve a value in that may be missing, which an integer or a boolean cannot express."""
    return dtype.replace("int64", "float64").replace("bool", "float64")
