"""Holds events until the site receives them, then turns them into Arrow tables."""

from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from nextwatch.simulator.arrays import NONE
from nextwatch.simulator.lexicon import QUERIES
from nextwatch.simulator.site import Site
from nextwatch.simulator.world import TIMESTAMP

Event = Literal["impression", "click", "watch", "search", "like", "served", "convert"]
_EVENTS = get_args(Event)

# Text is held as row numbers, and NONE is null in every column that can be missing.
_ROW = np.dtype(
    [
        ("event", np.int8),
        ("user", np.int32),
        ("video", np.int32),
        ("timestamp", np.int64),
        ("received_at", np.int64),
        ("request", np.int32),
        ("position", np.int8),
        ("related", np.int8),
        ("query", np.int16),
        ("watch_seconds", np.float64),
        ("click_probability", np.float64),
        ("expected_watch_seconds", np.float64),
        ("convert_probability", np.float64),
    ]
)


class Log:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._pending: list[NDArray[np.void]] = [np.empty(0, _ROW)]

    def add(self, event: Event, **columns: ArrayLike) -> None:
        rows = np.full(np.shape(columns["user"]), NONE, _ROW)
        rows["event"] = _EVENTS.index(event)
        for name, values in columns.items():
            rows[name] = values
        self._pending.append(rows)

    def take(self, until: int) -> tuple[pa.Table, pa.Table]:
        """Remove the events received before `until`; give them and their truth, in order of `timestamp`."""
        rows = np.concatenate(self._pending, dtype=_ROW)
        received = rows["received_at"] < until
        self._pending = [rows[~received]]
        order = np.argsort(rows["timestamp"], kind="stable")
        rows = rows.take(order[received[order]])

        events = self._events(rows)
        shown = rows["event"] == _EVENTS.index("impression")
        truth = events.select(["request_id", "user_id", "video_id", "timestamp"]).filter(shown)
        converting = ["convert_probability"] if self._site.config.convert_rate else []
        for name in ("click_probability", "expected_watch_seconds", *converting):
            truth = truth.append_column(name, pa.array(rows[name][shown]))
        return events, truth

    def _events(self, rows: NDArray[np.void]) -> pa.Table:
        def column(name: str) -> pa.Array:
            values = np.ascontiguousarray(rows[name])
            return pa.array(values, mask=values == NONE)

        return pa.table(
            {
                "user_id": self._site.users.table["user_id"].take(column("user")),
                "video_id": self._site.videos.table["video_id"].take(column("video")),
                "timestamp": pa.array(rows["timestamp"], TIMESTAMP),
                "event": pa.array(_EVENTS).take(column("event")),
                "watch_seconds": column("watch_seconds"),
                "query": pa.array(QUERIES).take(column("query")),
                "request_id": pc.binary_join_element_wise("r", column("request").cast(pa.string()), ""),
                "position": column("position").cast(pa.int32()),
                "surface": pa.array(["home", "related"]).take(column("related")),
                "received_at": pa.array(rows["received_at"], TIMESTAMP),
            }
        )
