"""The seeded impressions and requests that both sides work on."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness.synthetic import ids, shares, zipf

USERS, VIDEOS, CHANNELS = 20_000, 20_000, 2_000
CANDIDATES, SEEN_CANDIDATES = 500, 20
REQUESTS, LIVE_EVENTS, BATCH = 2_500, 40_000, 1_000
EVENTS_A_SECOND, WRITES_A_SECOND = 2_000, 10
LONGEST_WATCH = pd.Timedelta(minutes=10)
WATCH_THRESHOLD_SECONDS = 3


def write(folder: Path, events: int, hot_share: float = 0.0) -> None:
    """Thirty days of impressions that end now. One video gets `hot_share` of them on top of its own."""
    rng, now = np.random.default_rng(0), pd.Timestamp.now("UTC")
    activity = shares(rng.lognormal(sigma=1.0, size=USERS))
    popularity = shares(zipf(VIDEOS), hot_share)
    users, videos = ids("u", range(USERS)), ids("v", range(VIDEOS))

    def impressions(count: int, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
        # No two share a time, as stock Feast breaks ties at random.
        offsets = np.sort(rng.choice((end - start) // pd.Timedelta(microseconds=1), count, replace=False))
        clicked = rng.random(count) < 0.2
        seconds = np.ceil(rng.lognormal(3.5, 1.3, count)).clip(max=LONGEST_WATCH.total_seconds())
        return pd.DataFrame(
            {
                "user_id": rng.choice(users, count, p=activity),
                "video_id": rng.choice(videos, count, p=popularity),
                "timestamp": (start + pd.to_timedelta(offsets, "us")).as_unit("us"),
                "clicked": clicked,
                "watch_seconds": seconds * clicked,
            }
        )

    catalogue = pd.DataFrame(
        {
            "video_id": videos,
            "channel_id": rng.choice(ids("c", range(CHANNELS)), VIDEOS, p=shares(zipf(CHANNELS))),
            "language": rng.choice(["en", "es", "hi", "pt", "zh"], VIDEOS),
            "duration_seconds": LONGEST_WATCH.total_seconds() + rng.integers(0, 600, VIDEOS),
        }
    )
    # Every watch of the history is over before the first live event.
    history = impressions(events, now - pd.Timedelta(days=30), now - 2 * LONGEST_WATCH)
    live = impressions(LIVE_EVENTS, now - LONGEST_WATCH, now)

    askers = rng.choice(users, REQUESTS, replace=False, p=activity)
    seen = history[history.user_id.isin(askers)].groupby("user_id").video_id.unique()

    def candidates(user: str) -> list[str]:
        drawn = rng.choice(videos, CANDIDATES, replace=False, p=popularity)
        distinct = dict.fromkeys([*seen.get(user, [])[:SEEN_CANDIDATES], *drawn])
        return rng.permutation(list(distinct)[:CANDIDATES]).tolist()

    requests = pd.DataFrame({"user_id": askers, "video_ids": map(candidates, askers)})
    folder.mkdir(parents=True)
    for name, table in {"videos": catalogue, "history": history, "live": live, "requests": requests}.items():
        table.to_parquet(folder / f"{name}.parquet")
