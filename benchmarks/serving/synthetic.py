"""A seeded video site: channels that each keep to one topic and language, and viewers of a few topics."""

from functools import cached_property

import numpy as np
import pandas as pd

from benchmarks.harness.synthetic import ids, shares

LANGUAGES = np.array(["en", "es", "hi", "pt", "zh", "ja", "de", "fr"], object)
VIDEOS_A_TOPIC, VIDEOS_A_CHANNEL, TAGS_A_TOPIC, TOPICS_A_USER = 2_500, 25, 20, 3
# The share of impressions that are drawn from any topic at all.
OFF_TOPIC = 0.15
LONGEST_VIDEO = pd.Timedelta(minutes=10)
HISTORY = pd.Timedelta(days=30)


class Site:
    """Video number i is `v{i}`, and user number i is `u{i}`."""

    def __init__(self, videos: int, users: int) -> None:
        self._rng = rng = np.random.default_rng(0)
        topics, channels = max(videos // VIDEOS_A_TOPIC, 20), videos // VIDEOS_A_CHANNEL
        self._topic_shares = shares(rng.lognormal(sigma=0.5, size=topics))
        self._topic_language = rng.choice(len(LANGUAGES), topics, p=shares(1 / np.arange(1, len(LANGUAGES) + 1)))

        self._channel = np.sort(rng.choice(channels, videos, p=shares(rng.lognormal(sigma=1.0, size=channels))))
        self._topic = self._channel * topics // channels
        self._duration = rng.lognormal(4.5, 0.8, videos).clip(10, LONGEST_VIDEO.total_seconds()).round()
        self._quality = rng.normal(size=videos)
        appeal = np.exp(self._quality + 0.6 * rng.normal(size=channels)[self._channel])
        # Topic t has the stretch from t to t + 1, which its videos share by their appeal.
        self._stretches = np.cumsum(appeal / np.bincount(self._topic, appeal)[self._topic])

        self._tastes = rng.choice(topics, (users, TOPICS_A_USER), p=self._topic_shares)
        self._activity = shares(rng.lognormal(sigma=0.8, size=users))
        self._patience = rng.normal(size=users)

    @cached_property
    def video_ids(self) -> np.ndarray:
        return ids("v", range(len(self._topic)))

    @cached_property
    def user_ids(self) -> np.ndarray:
        return ids("u", range(len(self._tastes)))

    def videos(self, now: pd.Timestamp) -> pd.DataFrame:
        """Two in a hundred came out during the history, and one in a hundred is unavailable."""
        rng, count = self._rng, len(self._topic)
        tag = self._topic * TAGS_A_TOPIC + rng.integers(TAGS_A_TOPIC, size=count)
        return pd.DataFrame(
            {
                "video_id": self.video_ids,
                "channel_id": ids("c", self._channel),
                "language": LANGUAGES[self._topic_language[self._topic]],
                "duration_seconds": self._duration,
                "published_at": (now - pd.to_timedelta(self._age_seconds, "s")).as_unit("us"),
                "tags": ids("topic", self._topic) + "|" + ids("tag", tag),
                "available": rng.random(count) > 0.01,
            }
        )

    def users(self) -> pd.DataFrame:
        rng, count = self._rng, len(self._tastes)
        return pd.DataFrame(
            {
                "user_id": self.user_ids,
                "language": LANGUAGES[self._topic_language[self._tastes[:, 0]]],
                "region": ids("r", rng.integers(30, size=count)),
                "age": rng.integers(16, 70, count),
                "gender": rng.choice(["f", "m"], count),
            }
        )

    def impressions(self, count: int) -> pd.DataFrame:
        """With their outcomes, and no times."""
        return self._impressions(count)[0]

    def history(self, count: int, now: pd.Timestamp) -> pd.DataFrame:
        """Impressions in time order, none before its video came out. The last watch is over by `now`."""
        rows, videos = self._impressions(count)
        oldest, newest = np.minimum(self._age_seconds[videos], HISTORY.total_seconds()), LONGEST_VIDEO.total_seconds()
        ago = pd.to_timedelta(self._rng.uniform(newest, oldest), "s")
        return rows.assign(timestamp=(now - ago).as_unit("us")).sort_values("timestamp", ignore_index=True)

    @cached_property
    def _age_seconds(self) -> np.ndarray:
        return self._rng.uniform(3600, 50 * HISTORY.total_seconds(), len(self._topic)).round()

    def _impressions(self, count: int) -> tuple[pd.DataFrame, np.ndarray]:
        rng = self._rng
        users = rng.choice(len(self._tastes), count, p=self._activity)
        liked = self._tastes[users, rng.choice(TOPICS_A_USER, count, p=shares(0.4 ** np.arange(TOPICS_A_USER)))]
        is_liked = rng.random(count) > OFF_TOPIC
        topics = np.where(is_liked, liked, rng.choice(len(self._topic_shares), count, p=self._topic_shares))
        videos = self._stretches.searchsorted(topics + rng.random(count)).clip(max=len(self._topic) - 1)
        pull = 2.5 * is_liked - 1.8 + 0.3 * self._quality[videos]
        clicked = rng.random(count) < _sigmoid(pull)
        share = _sigmoid(pull - 1 + 0.5 * self._patience[users] + rng.normal(size=count))
        rows = {
            "user_id": self.user_ids[users],
            "video_id": self.video_ids[videos],
            "clicked": clicked,
            "watch_seconds": np.ceil(share * self._duration[videos]) * clicked,
            "surface": rng.choice(np.array(["home", "related"], object), count, p=[0.7, 0.3]),
        }
        return pd.DataFrame(rows), videos


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))
