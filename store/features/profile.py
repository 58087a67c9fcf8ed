"""A feature's values in brief: a histogram, small enough to store and safe to show."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features import columns
from nextwatch.store.features.columns import Column
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.specs import Spec

BINS, TERMS = 24, 12
# A text is named only if it comes with this many users, so that none is any one user's own.
LEAST_USERS = 5
# Bins grow in width where the top of the range is this many times the median.
_LONG_TAIL = 12

Measure = Literal["number", "time", "text", "length", "norm"]


class Profile(Spec):
    """A list is measured by its length, and a vector by its norm.

    `counts` go with `terms`, if there are any, or else lie between `edges`. Those span the 1st to the 99th
    percentile, and the outer bins take in the rest.
    """

    measure: Measure
    rows: int
    missing: int
    counts: list[int] = []
    terms: list[str | float] = []
    edges: list[float] = []
    # The 1st, 50th and 99th percentiles.
    percentiles: list[float] = []


def profile(column: Column, users: NDArray[np.integer[Any]]) -> Profile:
    """`users` has a number for each row's user."""
    present = has_value(column)
    known: dict[str, Any] = {"rows": len(column), "missing": int(np.count_nonzero(~present))}
    if isinstance(column, Texts) and column.ndim == 1:
        return Profile(measure="text", **known, **_commonest(column[present], users[present]))
    measure, values = _measured(column[present])
    return Profile(measure=measure, **known, **_histogram(values[np.isfinite(values)], measure))


def has_value(column: Column) -> NDArray[np.bool_]:
    """A list has a value unless it is empty."""
    missing = columns.is_missing(column)
    return np.asarray(~(missing if missing.ndim == 1 else missing.all(axis=1)))


def _measured(column: Column) -> tuple[Measure, NDArray[np.float64]]:
    dtype = columns.dtype_of(column)
    if dtype == "float32[]":
        return "norm", np.linalg.norm(np.asarray(column, np.float64), axis=1).round(5)
    if column.ndim == 2:
        return "length", (~columns.is_missing(column)).sum(axis=1).astype(np.float64)
    return "time" if dtype == "time" else "number", np.asarray(column).astype(np.float64)


def _commonest(texts: Texts, users: NDArray[np.integer[Any]]) -> dict[str, Any]:
    codes, place, counts = np.unique(texts.codes, return_inverse=True, return_counts=True)
    holders = np.bincount(np.unique(np.stack([place, users]), axis=1)[0], minlength=len(codes))
    shared = np.flatnonzero(holders >= LEAST_USERS)
    top = shared[np.argsort(-counts[shared], kind="stable")[:TERMS]]
    return {"terms": texts.vocabulary.decode(codes[top]).tolist(), "counts": counts[top].tolist()}


def _histogram(values: NDArray[np.float64], measure: Measure) -> dict[str, Any]:
    if not len(values):
        return {}
    low, median, high = percentiles = np.quantile(values, [0.01, 0.5, 0.99], method="nearest").tolist()
    terms, counts = np.unique(values, return_counts=True)
    if len(terms) <= TERMS:
        return {"terms": terms.tolist(), "counts": counts.tolist(), "percentiles": percentiles}
    if low == high:
        low, high = terms[0], terms[-1]
    if measure != "time" and low >= 0 and high > _LONG_TAIL * median:
        unit = max(terms[terms > 0][0], high / 10_000)
        edges = unit * np.expm1(np.linspace(np.log1p(low / unit), np.log1p(high / unit), BINS + 1))
    else:
        edges = np.linspace(low, high, BINS + 1)
    if (terms == terms.round()).all() and high - low < 10 * BINS:
        # Bins that hold unequal numbers of whole values would draw a comb.
        width = np.ceil((high - low + 1) / BINS)
        edges = np.arange(low, high + width + 1, width)
    counts = np.histogram(values.clip(edges[0], edges[-1]), edges)[0]
    return {"edges": edges.tolist(), "counts": counts.tolist(), "percentiles": percentiles}
