"""Values from Parquet, pandas and Python, spelled as a text file would have them."""

import re
from decimal import Decimal
from typing import Any

import pyarrow as pa

_PADDED_DECIMAL = r"(\.\d+?)0+$"


def as_text(column: str, kind: str) -> str:
    """SQL for a column whose DuckDB type is of this kind."""
    if kind in ("list", "array", "struct", "map"):
        return f"to_json({column})::VARCHAR"
    if kind == "decimal":
        return rf"regexp_replace({column}::VARCHAR, '{_PADDED_DECIMAL}', '\1')"
    if kind in ("float", "double"):
        return f"CASE WHEN NOT isnan({column}) THEN {column}::VARCHAR END"
    return f"{column}::VARCHAR"


def from_frame(frame: Any) -> pa.Table | list[dict[str, Any]]:
    """A pandas DataFrame's rows, with its named index."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(name) for name in frame.columns]
    try:
        return pa.table([pa.array(column, from_pandas=True) for _, column in frame.items()], names=names)
    except (pa.ArrowException, OverflowError, UnicodeError):
        # A column of mixed types has no Arrow type.
        values = frame.astype(object).where(frame.notna(), None).to_numpy()
        return [dict(zip(names, row, strict=True)) for row in values]


def as_json(value: Any) -> Any:
    """What JSON lacks: a NumPy array is a list, and a time, a NumPy number or anything else is its text."""
    if getattr(value, "ndim", 0):
        return value.tolist()
    if isinstance(value, Decimal):
        return re.sub(_PADDED_DECIMAL, r"\1", f"{value:f}")
    return None if str(value) in ("nan", "NaT", "<NA>") else str(value)
