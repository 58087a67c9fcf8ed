"""The point-in-time join: stored features for any keys and times, straight from the log.

DuckDB joins history to the requested keys. With the requests sorted by key and time, each event is
visible to one range of them, and a fold sweeps those ranges once. So a popular key costs no more a row
than any other.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store.clock import NEVER
from nextwatch.store.features.aggregations import Part, Window
from nextwatch.store.features.columns import Column, Columns
from nextwatch.store.features.definitions import StoredView
from nextwatch.store.features.folds import Ints
from nextwatch.store.features.history import History
from nextwatch.store.features.layout import Layout, Slot
from nextwatch.store.features.vocabulary import Texts, Vocabulary

# A larger join is folded a share of its keys at a time, which takes less memory and keeps to the caches.
_PART_ROWS = 1_000_000

# (key, time) pairs as complex numbers, which NumPy searches in that order, exactly up to 2**53.
Points = NDArray[np.complex128]


class OfflineReader:
    def __init__(self, history: History) -> None:
        self._history = history

    def read(self, view: StoredView, features: Sequence[str], keys: Sequence[Texts], at: Ints) -> Columns:
        layout, vocabulary = Layout(view, features), Vocabulary()
        *codes, at = np.broadcast_arrays(*(texts.codes for texts in keys), at)
        sizes = [len(texts.vocabulary) for texts in keys]
        events = self._events(layout, keys)
        shares = max(len(at) // _PART_ROWS, 1)
        row_shares, event_shares = (
            (code % shares).astype(np.uint16) for code in (codes[0], events["code0"].to_numpy())
        )
        results: dict[str, NDArray[Any]] = {}
        for share in range(shares):
            rows = np.flatnonzero(row_shares == share)
            rows = rows[at[rows].argsort(kind="stable")]
            key = _combined([code[rows] for code in codes], sizes)
            order = _stable_order(key)
            rows, requests = rows[order], _points(key[order], at[rows[order]])
            own = events if shares == 1 else events.filter(event_shares == share)
            key = _combined([own[f"code{number}"].to_numpy() for number in range(len(keys))], sizes)
            own = own.append_column("key", pa.array(key)).take(_stable_order(key))
            for name, column in _fold(layout, own, requests, vocabulary):
                values = column.codes if isinstance(column, Texts) else column
                if name not in results:
                    results[name] = np.empty((len(at), *values.shape[1:]), values.dtype)
                results[name][rows] = values
        is_text = {name: aggregation.gives.startswith("text") for name, aggregation in layout.features.items()}
        return {name: Texts(values, vocabulary) if is_text[name] else values for name, values in results.items()}

    def _events(self, layout: Layout, keys: Sequence[Texts]) -> pa.Table:
        """The history of these keys, with their codes; in time order where a fold needs that."""
        db = self._history.db
        for number, texts in enumerate(keys):
            codes = np.flatnonzero(np.bincount(texts.codes + 1)[1:]).astype(np.int32)
            terms = pa.array(texts.vocabulary.decode(codes), pa.string())
            db.register(f"keys{number}", pa.table({f"key{number}": terms, f"code{number}": codes}))
        joins = " ".join(f"JOIN keys{number} USING (key{number})" for number in range(len(keys)))
        in_time = "ORDER BY _happened, _tie" if any(slot.fold.keeps_events for slot in layout.slots) else ""
        return db.sql(
            f"""SELECT _happened, _received, _superseded, COLUMNS('^(code|value)')
                FROM ({layout.select(self._history.rows(layout.view))}) {joins} {in_time}"""
        ).to_arrow_table()


def _fold(layout: Layout, events: pa.Table, requests: Points, vocabulary: Vocabulary) -> Iterator[tuple[str, Column]]:
    """Each feature for the sorted requests."""
    key, happened, received, superseded = (
        events[name].to_numpy() for name in ("key", "_happened", "_received", "_superseded")
    )
    first = requests.searchsorted(_points(key, received), "right")

    @lru_cache(maxsize=4)
    def stops(window: Window | None) -> Ints:
        last_seen = superseded if window is None else np.minimum(superseded, window.expiry(happened) - 1)
        return requests.searchsorted(_points(key, np.minimum(last_seen, NEVER)), "right")

    parts = zip(layout.slots, layout.parts(events, vocabulary), strict=True)
    for name, aggregation in layout.features.items():
        own = list(islice(parts, len(aggregation.folds())))
        folded, run = _sweep(own, first, stops(aggregation.tiling), len(requests))
        yield name, aggregation.finish(folded, vocabulary)[run]


def _sweep(parts: list[tuple[Slot, Part]], first: Ints, stop: Ints, requests: int) -> tuple[Ints, Ints]:
    """Fold once for each run of requests that see the same events. Returns that, and each request's run."""
    seen = first < stop
    counted = parts[0][1].events
    counted = counted[seen[counted]]
    changes = np.zeros(requests + 1, bool)
    changes[first[counted]] = changes[stop[counted]] = changes[0] = changes[-1] = True
    run = np.cumsum(changes) - 1
    run_first, run_stop = run[first[counted]], run[stop[counted]]
    folded = [slot.fold.sweep(run_first, run_stop, part.value[seen[part.events]], run[-1]) for slot, part in parts]
    return folded[0] if len(folded) == 1 else np.hstack(folded), run[:-1]


def _combined(codes: Sequence[NDArray[np.int32]], sizes: Sequence[int]) -> Ints:
    """One number for each row's keys, which is never negative."""
    key = np.zeros(len(codes[0]), np.int64)
    for code, size in zip(codes, sizes, strict=True):
        key = key * (size + 1) + code + 1
    return key


def _stable_order(key: Ints) -> Ints:
    """A radix sort, which NumPy does only for 16 bits at a time."""
    order = key.astype(np.uint16).argsort(kind="stable")
    for shift in range(16, int(key.max(initial=0)).bit_length(), 16):
        order = order[(key >> shift).astype(np.uint16)[order].argsort(kind="stable")]
    return order


def _points(key: Ints, time: Ints) -> Points:
    points = np.empty(len(key), np.complex128)
    points.real, points.imag = key, time
    return points
