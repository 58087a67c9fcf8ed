"""The point-in-time join: stored features for any keys and times, straight from the log.

DuckDB joins history to the requested keys and sorts both sides. Each event is then visible to one
range of the sorted requests, and a fold sweeps those ranges once, so a popular key costs no more a
row than any other.
"""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store.clock import NEVER
from nextwatch.store.features.aggregations import Part, Window
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import StoredView
from nextwatch.store.features.folds import Ints
from nextwatch.store.features.history import History
from nextwatch.store.features.layout import Layout, Slot
from nextwatch.store.features.vocabulary import Texts, Vocabulary


class OfflineReader:
    def __init__(self, history: History) -> None:
        self._history = history

    def read(self, view: StoredView, features: Sequence[str], keys: Sequence[Texts], at: Ints) -> Columns:
        layout = Layout(view, features)
        order, requests = self._sorted_requests(keys, at)
        events = self._sorted_events(layout, keys)
        key, happened, received, superseded = (
            events[name].to_numpy() for name in ("key", "_happened", "_received", "_superseded")
        )
        first = requests.searchsorted(_points(key, received), "right")

        @cache
        def stops(window: Window | None) -> Ints:
            last_seen = superseded if window is None else np.minimum(superseded, window.expiry(happened) - 1)
            return requests.searchsorted(_points(key, np.minimum(last_seen, NEVER)), "right")

        vocabulary = Vocabulary()
        parts = zip(layout.slots, layout.parts(events, vocabulary), strict=True)
        columns = {}
        for name, aggregation in layout.features.items():
            own = list(islice(parts, len(aggregation.folds())))
            folded, state = _sweep(own, first, stops(aggregation.tiling), len(order))
            state_of_row = np.empty_like(state)
            state_of_row[order] = state
            columns[name] = aggregation.finish(folded, vocabulary)[state_of_row]
        return columns

    def _sorted_requests(self, keys: Sequence[Texts], at: Ints) -> tuple[Ints, NDArray[np.complex128]]:
        """The order of the requests by key and time, and the requests in that order."""
        key = keys[0].codes.astype(np.int64)
        if len(keys) == 2:
            # The spare code keeps a missing second key apart from every real pair.
            key = key * (len(keys[1].vocabulary) + 1) + keys[1].codes
        key, at = np.broadcast_arrays(key, at)
        db = self._history.db
        db.register("requests", pa.table({"key": key, "time": at, "number": np.arange(len(key))}))
        order = db.sql("SELECT number FROM requests ORDER BY key, time").fetchnumpy()["number"]
        db.unregister("requests")
        return np.asarray(order), _points(key[order], at[order])

    def _sorted_events(self, layout: Layout, keys: Sequence[Texts]) -> pa.Table:
        db, view = self._history.db, layout.view
        for number, texts in enumerate(keys):
            codes = np.flatnonzero(np.bincount(texts.codes + 1)[1:])
            terms = pa.array(texts.vocabulary.decode(codes), pa.string())
            db.register(f"keys{number}", pa.table({f"key{number}": terms, f"code{number}": codes}))
        key = "code0" if len(keys) == 1 else f"code0 * {len(keys[1].vocabulary) + 1} + code1"
        joins = " ".join(f"JOIN keys{number} USING (key{number})" for number in range(len(keys)))
        return db.sql(
            f"""SELECT {key} AS key, _happened, _received, _superseded, COLUMNS('^value')
                FROM ({layout.select(self._history.rows(view))}) {joins}
                ORDER BY key, _happened, _tie"""
        ).to_arrow_table()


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


def _points(key: NDArray[Any], time: Ints) -> NDArray[np.complex128]:
    """(key, time) pairs as complex numbers, which NumPy searches in that order, exactly up to 2**53."""
    points = np.empty(len(key), np.complex128)
    points.real, points.imag = key, time
    return points
