"""A seeded site of any size, written a day at a time. It grows in users and videos, not in days."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness.synthetic import ids, shares, zipf

DAYS, EVENTS_A_USER, VIDEOS_A_CHANNEL = 30, 100, 10
CLICK_RATE = 0.2
DAY = 86_400_000_000
START = int(np.datetime64("2024-03-01", "us").astype(np.int64))
LANGUAGES = pa.array(["en", "es", "hi", "pt", "zh"])


@dataclass(frozen=True)
class Shape:
    events_a_video: int = 500
    # The shares of all events that the first video and the first user get on top of their own.
    huge_video: float = 0.10
    huge_user: float = 0.05
    # What the id of every user, video and channel begins with.
    prefix: str = ""
    # Further columns of numbers in the events.
    measures: tuple[str, ...] = ()


def write(folder: Path, events: int, shape: Shape = Shape(), start: int = START) -> None:
    """users.parquet, videos.parquet, and in events/ the impressions with their outcomes."""
    rng = np.random.default_rng(0)
    users = _ids(f"{shape.prefix}u", events // EVENTS_A_USER)
    videos = _ids(f"{shape.prefix}v", events // shape.events_a_video)
    channels = _ids(f"{shape.prefix}c", len(videos) // VIDEOS_A_CHANNEL)
    (folder / "events").mkdir(parents=True)

    def draw(values: pa.Array, count: int, weights: np.ndarray | None = None) -> pa.Array:
        chances = shares(np.ones(len(values)) if weights is None else weights)
        drawn = np.arange(len(values)).repeat(rng.multinomial(count, chances))
        return values.take(rng.permutation(drawn))

    profiles = {
        "user_id": users,
        "language": draw(LANGUAGES, len(users)),
        "region": draw(_ids("r", 30), len(users)),
        "age": rng.integers(16, 70, len(users)),
        "gender": draw(pa.array(["f", "m"]), len(users)),
    }
    catalogue = {
        "video_id": videos,
        "channel_id": draw(channels, len(videos), zipf(len(channels))),
        "language": draw(LANGUAGES, len(videos)),
        "duration_seconds": rng.integers(600, 1200, len(videos)),
        "published_at": _times(start - rng.integers(0, 1000 * DAY, len(videos))),
        "tags": draw(_ids("tag", 100), len(videos)),
    }
    pq.write_table(pa.table(profiles), folder / "users.parquet")
    pq.write_table(pa.table(catalogue), folder / "videos.parquet")

    activity = shares(rng.lognormal(sigma=1.0, size=len(users)), shape.huge_user)
    popularity = shares(zipf(len(videos)), shape.huge_video)
    for day, count in enumerate(np.diff(np.linspace(0, events, DAYS + 1).astype(int))):
        clicked = rng.random(count) < CLICK_RATE
        impressions = {
            "user_id": draw(users, count, activity),
            "video_id": draw(videos, count, popularity),
            # No two share a time, so none is a duplicate.
            "timestamp": _times(start + day * DAY + np.sort(rng.integers(0, DAY - count, count)) + np.arange(count)),
            "clicked": clicked,
            "watch_seconds": np.ceil(rng.lognormal(3.5, 1.3, count)).clip(max=600) * clicked,
            "surface": draw(pa.array(["home", "related"]), count),
        } | {name: rng.random(count).round(3) for name in shape.measures}
        pq.write_table(pa.table(impressions), folder / "events" / f"{day:02d}.parquet", use_dictionary=["surface"])


def _ids(prefix: str, count: int) -> pa.Array:
    return pa.array(ids(prefix, range(count)))


def _times(micros: np.ndarray) -> pa.Array:
    return pa.array(micros, pa.timestamp("us"))
