"""The point-in-time join: stored features for any keys and times, straight from the log.

DuckDB joins history to the requested keys. With the requests sorted by key and time, each event is
visible to one range of them, and a fold sweeps those ranges once. So a popular key costs no more a row
than any other.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store.clock import BEGINNING, DAY, NEVER
from nextwatch.store.features.aggregations import Aggregation, Window
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import StoredView
from nextwatch.store.features.folds import Ints, Total, run_starts
from nextwatch.store.features.history import History
from nextwatch.store.features.layout import Layout
from nextwatch.store.features.vocabulary import Texts, Vocabulary

# A larger join is folded a share of its keys at a time, which takes less memory and keeps to the caches.
_PART_ROWS = 1_000_000
# Requests that span more than this tell too many events apart for merging the rest to pay.
_BRIEF = 3 * DAY

# (key, time) pairs as complex numbers, which NumPy searches in that order, exactly up to 2**53.
Points = NDArray[np.complex128]
Codes = Sequence[NDArray[np.int32]]
# Features by name, with texts as their codes.
Folded = Iterator[tuple[str, NDArray[Any]]]


class OfflineReader:
    """It holds all the history of the keys in memory."""

    def __init__(self, history: History) -> None:
        self._history = history

    def read(self, view: StoredView, features: Sequence[str], keys: Sequence[Texts], at: Ints) -> Columns:
        layout, vocabulary = Layout(view, features), Vocabulary()
        *codes, at = np.broadcast_arrays(*(texts.codes for texts in keys), at)
        sizes = [len(texts.vocabulary) for texts in keys]
        events = self._events(layout, keys, at)
        shares = max(len(at) // _PART_ROWS, 1)
        row_shares, event_shares = (
            (code % shares).astype(np.uint16) for code in (codes[0], events["code0"].to_numpy())
        )
        results: dict[str, NDArray[Any]] = {}
        for share in range(shares):
            rows = np.flatnonzero(row_shares == share)
            order, requests = sort_requests([code[rows] for code in codes], sizes, at[rows])
            rows = rows[order]
            own = sort_events(events if shares == 1 else events.filter(event_shares == share), sizes)
            for name, values in fold(layout, own, requests, vocabulary):
                if name not in results:
                    results[name] = np.empty((len(at), *values.shape[1:]), values.dtype)
                results[name][rows] = values
        return with_texts(layout, results, vocabulary)

    def _events(self, layout: Layout, keys: Sequence[Texts], at: Ints) -> pa.Table:
        """The history of these keys; in time order where a fold needs that."""
        db = self._history.db
        for name, table in key_tables(keys).items():
            db.register(name, table)
        order = "ORDER BY _happened, _tie" if layout.keeps_events else ""
        select = selecting(layout, self._history, at)
        return db.sql(f"{select(self._history.rows(layout.view))} {order}").to_arrow_table()


def key_tables(keys: Sequence[Texts]) -> dict[str, pa.Table]:
    """What `selecting` joins to: the distinct texts of each key, with their codes."""
    tables = {}
    for number, texts in enumerate(keys):
        is_asked = np.zeros(len(texts.vocabulary) + 1, bool)
        is_asked[texts.codes] = True
        codes = np.flatnonzero(is_asked[:-1]).astype(np.int32)
        terms = pa.array(texts.vocabulary.decode(codes), pa.string())
        tables[f"keys{number}"] = pa.table({f"key{number}": terms, f"code{number}": codes})
    return tables


def selecting(layout: Layout, history: History, at: Ints) -> Callable[[str], str]:
    """From rows of history to a query of those that count for the requested keys, with the codes of those."""
    are_totals = all(isinstance(slot.fold, Total) for slot in layout.slots)
    if are_totals and len(at) and history.is_far_larger(layout.view.table, len(at)):
        first, last = np.clip([at.min(), at.max()], BEGINNING, NEVER).tolist()
        if last - first <= _BRIEF:
            return partial(_merged, layout, first, last)
    return partial(_select, layout)


def _select(layout: Layout, rows: str) -> str:
    joins = " ".join(f"JOIN keys{number} USING (key{number})" for number in range(len(layout.view.keys)))
    times = "_happened, _received, _superseded" + ", _tie" * layout.keeps_events
    return f"SELECT {times}, COLUMNS('^(code|value)') FROM ({layout.select(rows)}) {joins}"


def _merged(layout: Layout, first: int, last: int, rows: str) -> str:
    """As `_select`, with one row for all the events that no request from `first` to `last` can tell apart."""
    times = [f"least(greatest({time}, {first - 1}), {last})" for time in ("_received", "_superseded")]
    tiles = [
        f"(least(greatest(_happened, {start - 1}), {window.oldest(last)}) - ({start - window.tile})) // {window.tile}"
        for window in dict.fromkeys(slot.window for slot in layout.slots if slot.window)
        for start in [window.oldest(first)]
    ]
    alike = [*(f"code{n}" for n in range(len(layout.view.keys))), *(f"value{n}" for n in range(len(layout.features)))]
    return f"""SELECT max(_happened) AS _happened, {times[0]} AS _received, {times[1]} AS _superseded,
                      {", ".join(alike)}, count(*) AS _copies
               FROM ({_select(layout, rows)}) GROUP BY {", ".join([*alike, *times, *tiles])}"""


def sort_requests(codes: Codes, sizes: Sequence[int], at: Ints) -> tuple[Ints, Points]:
    """Their order by key and time, and the requests in it. `sizes` are those of the keys' vocabularies."""
    order = at.argsort(kind="stable")
    key = _combined([code[order] for code in codes], sizes)
    by_key = stable_order(key)
    order = order[by_key]
    return order, points(key[by_key], at[order])


def in_time(events: pa.Table, *, with_ties: bool) -> Ints:
    """Their order by time. It is found fastest for rows that are nearly in it, as the log's are."""
    happened = events["_happened"].to_numpy()
    order = happened.argsort(kind="stable")
    if with_ties:
        is_first = run_starts(happened[order])
        tied = np.flatnonzero(~(is_first & np.roll(is_first, -1)))
        order[tied] = order[tied][np.lexsort((events["_tie"].to_numpy()[order[tied]], happened[order[tied]]))]
    return order


def sort_events(events: pa.Table, sizes: Sequence[int]) -> pa.Table:
    """By their new column `key`, and else as they were."""
    key = _combined([events[f"code{number}"].to_numpy() for number in range(len(sizes))], sizes)
    return events.append_column("key", pa.array(key)).take(stable_order(key))


def fold(layout: Layout, events: pa.Table, requests: Points, vocabulary: Vocabulary) -> Folded:
    """Each feature for the sorted requests, from the sorted events."""
    key, happened, received, superseded = (
        events[name].to_numpy() for name in ("key", "_happened", "_received", "_superseded")
    )
    first = requests.searchsorted(points(key, received), "right")

    @lru_cache(maxsize=4)
    def stops(window: Window | None) -> Ints:
        return requests.searchsorted(points(key, last_seen(window, happened, superseded)), "right")

    parts = layout.parts(events, vocabulary)
    for name, aggregation in layout.features.items():
        own = list(islice(parts, len(aggregation.folds())))
        counted, values = own[0].events, [part.value for part in own]
        stop = stops(aggregation.tiling)[counted]
        yield name, sweep(aggregation, first[counted], stop, values, len(requests), vocabulary)


def last_seen(window: Window | None, happened: Ints, superseded: Ints) -> Ints:
    """The latest time at which a request sees each event."""
    return np.minimum(superseded, NEVER if window is None else window.expiry(happened) - 1)


def sweep(
    aggregation: Aggregation, first: Ints, stop: Ints, values: Sequence[Ints], requests: int, vocabulary: Vocabulary
) -> NDArray[Any]:
    """The feature, from each fold's values. It is computed once for each run of requests that see the same events."""
    seen = np.flatnonzero(first < stop)
    first, stop = first[seen], stop[seen]
    changes = np.zeros(requests + 1, bool)
    changes[first] = changes[stop] = changes[0] = changes[-1] = True
    run = np.cumsum(changes) - 1
    first, stop = run[first], run[stop]
    folded = [
        how.sweep(first, stop, value[seen], run[-1]) for how, value in zip(aggregation.folds(), values, strict=True)
    ]
    column = aggregation.finish(folded[0] if len(folded) == 1 else np.hstack(folded), vocabulary)
    return (column.codes if isinstance(column, Texts) else column).take(run[:-1], axis=0)


def with_texts(layout: Layout, folded: dict[str, NDArray[Any]], vocabulary: Vocabulary) -> Columns:
    return {name: Texts(values, vocabulary) if layout.is_text(name) else values for name, values in folded.items()}


def points(key: Ints, time: Ints) -> Points:
    pairs = np.empty(len(key), np.complex128)
    pairs.real, pairs.imag = key, time
    return pairs


def _combined(codes: Codes, sizes: Sequence[int]) -> Ints:
    """One number for each row's keys, which is never negative."""
    key = np.zeros(len(codes[0]), np.int64)
    for code, size in zip(codes, sizes, strict=True):
        key = key * (size + 1) + code + 1
    return key


def stable_order(key: Ints) -> Ints:
    """A radix sort, which NumPy does only for 16 bits at a time."""
    order = key.astype(np.uint16).argsort(kind="stable")
    for shift in range(16, int(key.max(initial=0)).bit_length(), 16):
        order = order[(key >> shift).astype(np.uint16)[order].argsort(kind="stable")]
    return order
