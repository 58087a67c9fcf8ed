"""The truth: how likely a user is to click a video, and how much of it they would watch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextwatch.simulator.arrays import Bools, Floats, Ints
from nextwatch.simulator.config import SiteConfig
from nextwatch.simulator.lexicon import FAMILY
from nextwatch.simulator.memory import Memory
from nextwatch.simulator.world import Users, Videos
from nextwatch.store.clock import BEGINNING, DAY, HOUR

# Between two languages: 0 for the same, 0.4 within a family, 1 otherwise.
_DISTANCE = np.where(FAMILY[:, None] == FAMILY, 0.4, 1.0) * (1 - np.eye(len(FAMILY)))


class Truth(NamedTuple):
    click_probability: Floats
    expected_watch_seconds: Floats  # Per impression, so no click counts as 0 seconds.


class Site:
    """The world, what has happened in it so far, and the behaviour that follows from the two."""

    def __init__(self, config: SiteConfig, users: Users, videos: Videos) -> None:
        self.config = config
        self.users = users
        self.videos = videos
        self.memory = Memory(config.users, config.videos)

    def truth(self, user_ids: Sequence[str], video_ids: Sequence[str], at: Ints | int) -> Truth:
        """The value of showing each video to its user in the first position of the home page.

        `at` is in epoch microseconds, one for all pairs or one each. It sets the ages of videos, watches and
        searches, but does not rewind the site. A video that is not yet published is worth 0.
        """
        if len(user_ids) != len(video_ids):
            raise ValueError(f"Got {len(user_ids)} user ids and {len(video_ids)} video ids; give pairs.")
        users = _rows(self.users.table, "user_id", user_ids)
        videos = _rows(self.videos.table, "video_id", video_ids)
        click = self.click_probability(users, videos, at) * (self.videos.published_at[videos] <= at)
        return Truth(click, click * self.completion(users, videos) * self.videos.duration_seconds[videos])

    def shift_tastes(self, size: float, seed: int = 0) -> Floats:
        """From now on everyone likes some topics more and others less. Gives each topic's change.

        The changes have mean 0 and standard deviation `size`, where 1 is about how much users differ on a topic.
        """
        draw = np.random.default_rng([self.config.seed, seed, 1]).normal(size=len(self.users.topic_taste.T))
        change = size * (draw - draw.mean()) / draw.std()
        self.users = replace(self.users, topic_taste=self.users.topic_taste + change)
        return change

    def click_probability(
        self,
        users: Ints,
        videos: Ints,
        at: Ints | int,
        position: Ints | int = 1,
        related: Bools | bool = False,
    ) -> Floats:
        config, memory = self.config, self.memory
        channel_watched_at = memory.channel_watched_at.get(users, self.videos.channel[videos])
        searched_for = memory.searched_topic[users] == self.videos.topic[videos]
        return _sigmoid(
            config.click_logit
            + self._appeal(users, videos)
            + config.eagerness * self.users.eagerness[users]
            + config.recency * _fade(channel_watched_at, at, DAY)
            + config.freshness * _fade(self.videos.published_at[videos], at, 2 * DAY)
            + config.intent * searched_for * _fade(memory.searched_at[users], at, 6 * HOUR)
            - config.fatigue * np.log1p(memory.impressions.get(users, videos))
            - config.rewatch * memory.has_watched(users, videos)
            - config.position_bias * np.log(position)
            - config.surface_gap * related
        )

    def completion(self, users: Ints, videos: Ints) -> Floats:
        """The mean share of the video that is watched after a click. Long videos are left sooner."""
        length = np.log(self.videos.duration_seconds[videos] / 300)
        return _sigmoid(0.6 * self._appeal(users, videos) - 0.5 * length - 0.2)

    def _appeal(self, users: Ints, videos: Ints) -> Floats:
        """The lasting part of a user's interest in a video, which drives both clicks and watch time."""
        topic = self.users.topic_taste[users, self.videos.topic[videos]]
        style = np.einsum("ij,ij->i", self.users.style_taste[users], self.videos.style[videos])
        appeal: Floats = (
            self.config.taste * (0.8 * topic + 0.6 * style)
            + self.config.quality * self.videos.quality[videos]
            - self.config.language * _DISTANCE[self.users.language[users], self.videos.language[videos]]
        )
        return appeal


def _fade(since: Ints, at: Ints | int, halved_at: int) -> Floats:
    """From 1 towards 0, with the long tail that habits have; 0 for what never happened."""
    return np.where(since == BEGINNING, 0, halved_at / (halved_at + np.maximum(at - since, 0)))


def _sigmoid(logit: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logit)))


def _rows(table: pa.Table, column: str, ids: Sequence[str]) -> Ints:
    wanted = pa.array(ids, pa.string())
    rows = pc.index_in(wanted, value_set=table[column])
    if rows.null_count:
        unknown = wanted.filter(rows.is_null())[0].as_py()
        raise ValueError(f"The site has no {column} {unknown!r}. Use ids from the same simulation.")
    return np.asarray(rows, np.int64)
