"""Feature values in memory, and their conversion to and from Arrow.

A column has one row an entity row, or a single row that stands for all of them. A list feature is a
matrix whose rows are padded on the left with the missing value: NaN, NaT or an absent text.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.vocabulary import ABSENT, Texts, Vocabulary

Column = NDArray[Any] | Texts
Columns = dict[str, Column]

# A key of `_ARROW`, followed by "[]" for a list.
DType = str

TIME = np.dtype("datetime64[us]")
REQUEST_TIME = "event_timestamp"

# A column is decoded text by text if its vocabulary has this many terms for each of its rows.
_MANY_TERMS = 100

_ARROW = {
    "int64": pa.int64(),
    "float64": pa.float64(),
    "float32": pa.float32(),
    "bool": pa.bool_(),
    "time": pa.timestamp("us", "UTC"),
    "text": pa.string(),
}


def scalar_of(dtype: DType) -> str:
    return dtype.removesuffix("[]")


def can_be_missing(dtype: DType) -> bool:
    return dtype not in ("int64", "bool")


@cache
def numpy_type(dtype: DType) -> np.dtype[Any]:
    return np.dtype({"time": "datetime64[us]", "text": "object"}.get(scalar_of(dtype), scalar_of(dtype)))


def arrow_type(dtype: DType) -> pa.DataType:
    item = _ARROW[scalar_of(dtype)]
    return pa.large_list(item) if dtype.endswith("[]") else item


def dtype_of(column: Column) -> DType:
    kinds = {"M": "time", "O": "text", "U": "text", "i": "int64", "u": "int64"}
    scalar = "text" if isinstance(column, Texts) else kinds.get(column.dtype.kind, column.dtype.name)
    return scalar + "[]" * (column.ndim - 1)


def is_missing(column: Column) -> NDArray[np.bool_]:
    missing: NDArray[np.bool_] = column.codes == ABSENT if isinstance(column, Texts) else column != column
    return missing


def broadcast(column: Column, rows: int) -> Column:
    if len(column) == rows:
        return column
    if isinstance(column, Texts):
        return Texts(np.broadcast_to(column.codes, (rows, *column.codes.shape[1:])), column.vocabulary)
    return np.broadcast_to(column, (rows, *column.shape[1:]))


def take(columns: Columns, rows: Any) -> Columns:
    """Some rows of each column. A single row still stands for all."""
    return {name: column if len(column) == 1 else column[rows] for name, column in columns.items()}


def concatenate(pieces: Sequence[Column]) -> Column:
    first = pieces[0]
    if first.ndim == 2 and len({piece.shape[1] for piece in pieces}) > 1:
        return from_arrow(pa.concat_arrays([to_arrow(piece) for piece in pieces]), dtype_of(first))
    if not isinstance(first, Texts):
        return np.concatenate(pieces)  # type: ignore[arg-type]
    texts = [piece for piece in pieces if isinstance(piece, Texts)]
    if all(piece.vocabulary is first.vocabulary for piece in texts):
        return Texts(np.concatenate([piece.codes for piece in texts]), first.vocabulary)
    decoded = np.concatenate([piece.decode() for piece in texts])
    return Texts.of(decoded.ravel().tolist())[np.arange(decoded.size).reshape(decoded.shape)]


def times(micros: Any) -> NDArray[Any]:
    return np.atleast_1d(np.asarray(micros, np.int64)).view(TIME)


def texts_from_arrow(values: pa.Array | pa.ChunkedArray, vocabulary: Vocabulary | None = None) -> Texts:
    """Encode strings, adding the new ones to `vocabulary`."""
    vocabulary = Vocabulary() if vocabulary is None else vocabulary
    encoded = pc.dictionary_encode(values)
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    terms = encoded.dictionary.to_pylist()
    vocabulary.add(terms)
    codes = np.append(vocabulary.encode(terms), np.int32(ABSENT))
    return Texts(codes[encoded.indices.fill_null(ABSENT).to_numpy()], vocabulary)


def from_arrow(values: pa.Array | pa.ChunkedArray, dtype: DType, width: int = 1) -> Column:
    """Lists are padded to at least `width`. Raises `pyarrow.ArrowException` if the values are not of that type."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if dtype.endswith("[]"):
        values = values.cast(arrow_type(dtype))
        lengths = values.value_lengths().fill_null(0).to_numpy()
        back = np.arange(max(lengths.max(initial=0), width), 0, -1)
        index = np.where(back <= lengths[:, None], np.cumsum(lengths)[:, None] - back, -1)
        items = values.flatten().take(pa.array(index.ravel(), mask=index.ravel() < 0))
        return from_arrow(items, scalar_of(dtype))[np.arange(index.size).reshape(index.shape)]
    values = values.cast(_ARROW[dtype], safe=dtype not in ("time", "float32", "float64"))
    if dtype == "text":
        return texts_from_arrow(values)
    if values.null_count and not can_be_missing(dtype):
        raise pa.ArrowInvalid(f"a value is missing, which only a float, a time or a text can be, not {dtype}")
    return canonical(values.to_numpy(zero_copy_only=False))


def from_values(name: str, values: Any, dtype: DType) -> Column:
    """From a caller's list or pandas Series. The number 42 is the id "42", and a time with no zone is UTC."""
    try:
        if dtype == "text" and getattr(values, "dtype", None) == "object":
            # Arrow reads plain strings fastest, and refuses a mix of types.
            with suppress(pa.ArrowException):
                return texts_from_arrow(pa.array(values, pa.string(), from_pandas=True))
            values = values.tolist()
        if dtype == "text" and isinstance(values, list):
            texts = Texts.of([value if type(value) is str else _as_text(value) for value in values])
            return texts[:1] if len(texts.vocabulary) == 1 and texts.codes.min() == 0 else texts
        if dtype == "time":
            import pandas as pd

            values = (
                values
                if isinstance(values, pa.ChunkedArray)
                else pd.to_datetime(values, utc=True, format="ISO8601", cache=False)
            )
        arrow = values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
        if dtype == "float64" and pa.types.is_string(arrow.type):
            arrow = pc.replace_substring(pc.replace_substring(pc.utf8_lower(arrow), "true", "1"), "false", "0")
        return from_arrow(
            arrow.cast(pa.int64()) if dtype == "text" and pa.types.is_floating(arrow.type) else arrow, dtype
        )
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise NextwatchError(f"{name} must hold {dtype} values: {error}") from error


def _as_text(value: Any) -> str | None:
    try:
        if value is None or value != value:
            return None
    except TypeError:
        # Only pandas' NA has no truth value.
        return None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def canonical(values: NDArray[Any]) -> NDArray[Any]:
    """Give every NaN the same bits. Arithmetic leaves their sign and payload to the processor."""
    return np.where(values == values, values, np.nan) if values.dtype.kind == "f" else values


def to_arrow(column: Column) -> pa.Array:
    """Missing values become null, and lists lose their padding. A missing float32 vector is null."""
    dtype, missing = dtype_of(column), is_missing(column)
    if column.ndim == 2:
        present = np.logical_or.accumulate(~missing, axis=1)
        lengths = present.sum(axis=1)
        mask = pa.array(lengths == 0) if dtype == "float32[]" else None
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        return pa.LargeListArray.from_arrays(offsets, to_arrow(column[present]), mask=mask)
    if not isinstance(column, Texts):
        return pa.array(column, _ARROW[dtype], mask=missing if missing.any() else None)
    if len(column) * _MANY_TERMS <= len(column.vocabulary):
        return pa.array(column.decode(), pa.string())
    return column.vocabulary.to_arrow().take(pa.array(column.codes, mask=missing))


def to_list(column: Column, rows: int) -> list[Any]:
    """Python values, as Arrow gives them. Rows that a single row stands for share its value."""
    values: list[Any]
    if column.ndim == 1 and isinstance(column, Texts):
        values = column.decode().tolist()
    elif column.ndim == 1 and isinstance(column, np.ndarray) and column.dtype != TIME:
        missing = is_missing(column)
        values = (np.where(missing, None, column) if missing.any() else column).tolist()  # type: ignore[call-overload]
    else:
        values = to_arrow(column).to_pylist()
    return values if len(values) == rows else values * rows
