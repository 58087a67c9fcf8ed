"""The aggregates that stock Feast is given, since it computes none. Making them is not timed.

Its join is quadratic in the rows of a popular key, so the user and video counters get one snapshot a
day, and only the pairs get a row an event. A pushed batch has one row for each key that it changes.
"""

from pathlib import Path

import pandas as pd

from benchmarks.feature_store.workload import BATCH, WATCH_THRESHOLD_SECONDS

# Stock's join is inclusive, and an event must not see itself.
TICK = pd.Timedelta(microseconds=1)


def write(folder: Path) -> None:
    """For each view, `VIEW.parquet` has its history and `VIEW_pushes.parquet` the rows of each live batch."""
    videos, history, live = (pd.read_parquet(folder / f"{name}.parquet") for name in ("videos", "history", "live"))
    events = pd.concat([history.assign(batch=-1), live.assign(batch=live.index // BATCH)], ignore_index=True)
    events = events.merge(videos[["video_id", "channel_id"]], how="left").assign(known_at=events.timestamp + TICK)

    for view, keys, rows in [
        ("user_counters", ["user_id"], _counters(events, "user")),
        ("video_counters", ["video_id"], _counters(events, "video")),
        ("user_video", ["user_id", "video_id"], _times_shown(events)),
        ("user_channel", ["user_id", "channel_id"], _last_watch(events)),
    ]:
        rows = events[keys].join(rows, how="right").join(events.batch)
        past = rows[rows.batch < 0].drop(columns="batch")
        if len(keys) == 1:
            past = past.groupby([*keys, past.known_at.dt.floor("D")]).tail(1)
        past.to_parquet(folder / f"{view}.parquet", index=False)
        pushes = rows[rows.batch >= 0].drop_duplicates([*keys, "batch"], keep="last")
        pushes.to_parquet(folder / f"{view}_pushes.parquet", index=False)

    attributes = videos.rename(columns={"channel_id": "channel"}).assign(known_at=history.timestamp.min())
    attributes.to_parquet(folder / "video_attributes.parquet")


def _counters(events: pd.DataFrame, owner: str) -> pd.DataFrame:
    terms = pd.DataFrame({"impressions": 1, "clicks": events.clicked.astype(int), "seconds": events.watch_seconds})
    return terms.groupby(events[f"{owner}_id"]).cumsum().add_prefix(f"{owner}_").assign(known_at=events.known_at)


def _times_shown(events: pd.DataFrame) -> pd.DataFrame:
    return events[["known_at"]].assign(times_shown=events.groupby(["user_id", "video_id"]).cumcount() + 1)


def _last_watch(events: pd.DataFrame) -> pd.DataFrame:
    """In microseconds, as stock's timestamps lose their fraction online. A past watch is known once it ends."""
    watches = events[events.watch_seconds >= WATCH_THRESHOLD_SECONDS]
    delay = pd.to_timedelta(watches.watch_seconds.where(watches.batch < 0, 0), "s")
    watches = watches.assign(
        known_at=(watches.known_at + delay).dt.as_unit("us"), started=watches.timestamp.dt.as_unit("us").astype(int)
    ).sort_values("known_at")
    return watches[["known_at"]].assign(last_watch_at=watches.groupby(["user_id", "channel_id"]).started.cummax())
