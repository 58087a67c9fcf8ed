"""What users have seen, watched and searched for so far."""

import numpy as np

from nextwatch.simulator.arrays import NONE, Bools, Ints
from nextwatch.simulator.pairs import PairMap
from nextwatch.store.clock import BEGINNING


class Recent:
    """Each user's last few videos."""

    def __init__(self, users: int, length: int) -> None:
        self._videos = np.full((users, length), NONE, np.int64)
        self._count = np.zeros(users, np.int64)

    def add(self, users: Ints, videos: Ints) -> None:
        """`users` is sorted, and each one's videos are oldest first."""
        earlier = np.arange(len(users)) - np.searchsorted(users, users)
        self._videos[users, (self._count[users] + earlier) % self._videos.shape[1]] = videos
        np.add.at(self._count, users, 1)

    def latest(self, users: Ints) -> Ints:
        """NONE for a user who has none."""
        return self._videos[users, (self._count[users] - 1) % self._videos.shape[1]]

    def draw(self, users: Ints, rng: np.random.Generator) -> Ints:
        """One at random for each user; NONE for a user who has none."""
        return self._videos[users, rng.integers(np.clip(self._count[users], 1, self._videos.shape[1]))]


class Memory:
    """It follows what happened, whether or not the event has reached the log yet."""

    def __init__(self, users: int, videos: int) -> None:
        self.impressions = PairMap(default=0)  # (user, video)
        self.watched_at = PairMap(default=BEGINNING)  # (user, video)
        self.channel_watched_at = PairMap(default=BEGINNING)  # (user, channel)
        self.recently_shown = Recent(users, length=24)
        self.recently_watched = Recent(users, length=16)
        self.searched_topic = np.full(users, NONE, np.int64)
        self.searched_at = np.full(users, BEGINNING, np.int64)
        self.views = np.zeros(videos, np.int64)

    def add_impressions(self, users: Ints, videos: Ints) -> None:
        """`users` is sorted, and no pair repeats."""
        self.impressions.set(users, videos, self.impressions.get(users, videos) + 1)
        self.recently_shown.add(users, videos)

    def add_watches(self, users: Ints, videos: Ints, channels: Ints, at: Ints) -> None:
        """Sorted by user, then by time."""
        self.watched_at.set(users, videos, at)
        self.channel_watched_at.set(users, channels, at)
        self.recently_watched.add(users, videos)
        np.add.at(self.views, videos, 1)

    def add_searches(self, users: Ints, topics: Ints, at: Ints) -> None:
        self.searched_topic[users] = topics
        self.searched_at[users] = at

    def has_watched(self, users: Ints, videos: Ints) -> Bools:
        return np.not_equal(self.watched_at.get(users, videos), BEGINNING)
