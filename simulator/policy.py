"""What fills a page: the interface for any recommender, and the site's own mediocre one."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nextwatch.simulator.arrays import NONE, Bools, Floats, Ints
from nextwatch.simulator.lexicon import TOPICS
from nextwatch.simulator.site import Site
from nextwatch.store.clock import HOUR


@dataclass(frozen=True)
class Requests:
    """Pages to fill, at most one a user. Users and videos are rows of the site's tables."""

    users: Ints
    at: Ints
    related_to: Ints  # The video just watched, or NONE on the home page.
    first: int = 1  # The number of the first of them, among all of the run's.

    def id(self, place: int) -> str:
        """The `request_id` of that page's events."""
        return f"r{self.first + place}"


class Policy(Protocol):
    def refresh(self, now: int) -> None:
        """Called before each step of the run. No request of the step is earlier than `now`."""

    def pages(self, requests: Requests) -> Ints:
        """Shape (requests, positions): published videos, distinct within a page; NONE in an empty slot."""


class LoggingPolicy:
    """Draws each slot from a source picked at random, so that position says little about relevance."""

    def __init__(self, site: Site, rng: np.random.Generator) -> None:
        self._site = site
        self._rng = rng
        self._sources = {
            self._popular: 0.14,
            self._popular_in_language: 0.14,
            self._on_topic: 0.22,
            self._from_watched_channel: 0.16,
            self._fresh: 0.10,
            self._shown_before: 0.18,
            self._any: 0.06,
        }

    def refresh(self, now: int) -> None:
        site, videos = self._site, self._site.videos
        # The views that a video starts with stand for its history before the run.
        views = 5 * site.config.users * videos.reach + site.memory.views
        weights = views * (videos.published_at <= now)
        self._everything = _Shelves(np.zeros_like(videos.topic), weights)
        self._by_language = _Shelves(videos.language, weights)
        self._by_topic = _Shelves(videos.topic, weights)
        self._by_language_and_topic = _Shelves(videos.language * len(TOPICS) + videos.topic, weights)
        self._by_channel = _Shelves(videos.channel, weights)

    def pages(self, requests: Requests) -> Ints:
        size = self._site.config.page_size
        # Spare candidates make up for those that are missing, repeated or already watched.
        width = 2 * size + 8
        request = np.repeat(np.arange(len(requests.users)), width)
        chosen = self._rng.choice(len(self._sources), len(request), p=list(self._sources.values()))
        candidates = np.empty_like(request)
        for number, source in enumerate(self._sources):
            slots = np.flatnonzero(chosen == number)
            rows = request[slots]
            candidates[slots] = source(Requests(requests.users[rows], requests.at[rows], requests.related_to[rows]))

        found = np.flatnonzero(candidates != NONE)
        watched = self._site.memory.has_watched(requests.users[request[found]], candidates[found])
        candidates[found[watched]] = NONE
        return _first_distinct(candidates.reshape(-1, width), size)

    def _popular(self, slots: Requests) -> Ints:
        return self._everything.draw(np.zeros_like(slots.users), self._rng)

    def _popular_in_language(self, slots: Requests) -> Ints:
        return self._by_language.draw(self._site.users.language[slots.users], self._rng)

    def _on_topic(self, slots: Requests) -> Ints:
        """The topic of the last hour's search, else of the video just watched, else of a recent watch."""
        memory = self._site.memory
        recent = memory.recently_watched.draw(slots.users, self._rng)
        watched = np.where(slots.related_to == NONE, recent, slots.related_to)
        searching = slots.at - memory.searched_at[slots.users] < HOUR
        topics = np.where(searching, memory.searched_topic[slots.users], self._site.videos.topic[watched])
        shelves = self._site.users.language[slots.users] * len(TOPICS) + topics
        local = self._by_language_and_topic.draw(shelves, self._rng)
        videos = np.where(local == NONE, self._by_topic.draw(topics, self._rng), local)
        return np.where(searching | (watched != NONE), videos, NONE)

    def _from_watched_channel(self, slots: Requests) -> Ints:
        watched = self._site.memory.recently_watched.draw(slots.users, self._rng)
        videos = self._by_channel.draw(self._site.videos.channel[watched], self._rng)
        return np.where(watched == NONE, NONE, videos)

    def _fresh(self, slots: Requests) -> Ints:
        published = self._site.videos.published_by(slots.at)
        return published - 1 - self._rng.integers(1 + published // 25)

    def _shown_before(self, slots: Requests) -> Ints:
        return self._site.memory.recently_shown.draw(slots.users, self._rng)

    def _any(self, slots: Requests) -> Ints:
        return self._rng.integers(self._site.videos.published_by(slots.at))


class _Shelves:
    """Videos in numbered groups, to be drawn from a given group in proportion to their weights."""

    def __init__(self, shelves: Ints, weights: Floats) -> None:
        self._videos = np.argsort(shelves, kind="stable")
        self._shelves = shelves[self._videos]
        self._edges = np.concatenate([[0], np.cumsum(weights[self._videos])])

    def draw(self, shelves: Ints, rng: np.random.Generator) -> Ints:
        """NONE from a shelf that has no weight."""
        low = self._edges[np.searchsorted(self._shelves, shelves, side="left")]
        high = self._edges[np.searchsorted(self._shelves, shelves, side="right")]
        points = low + (high - low) * rng.random(len(shelves))
        drawn = self._videos.take(np.searchsorted(self._edges, points, side="right") - 1, mode="clip")
        return np.where(points < high, drawn, NONE)


def _first_distinct(candidates: Ints, count: int) -> Ints:
    """The first `count` different videos of each row, padded with NONE."""
    order = np.argsort(candidates, axis=1, kind="stable")
    repeated: Bools = np.diff(np.take_along_axis(candidates, order, axis=1), axis=1, prepend=NONE) == 0
    dropped = np.empty_like(repeated)
    np.put_along_axis(dropped, order, repeated, axis=1)
    first = np.argsort(dropped, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(np.where(dropped, NONE, candidates), first, axis=1)
