"""What users do: visit, search, look at a page, click, watch, like, and go on or leave."""

import numpy as np

from nextwatch.simulator.arrays import NONE, Bools, Floats, Ints
from nextwatch.simulator.lexicon import TOPICS, draw_queries
from nextwatch.simulator.log import Log
from nextwatch.simulator.policy import Policy, Requests
from nextwatch.simulator.site import Site
from nextwatch.store.clock import DAY, HOUR, MINUTE, SECOND


class Audience:
    """Every user has a time for their next action, and does one thing at a time."""

    def __init__(self, site: Site, log: Log, start: int, rng: np.random.Generator) -> None:
        self._site = site
        self._log = log
        self._rng = rng
        # A stream of their own, so that turning conversions on changes no other event.
        (self._conversion_rng,) = rng.spawn(1)
        self._requests = 0
        count = site.config.users
        self._next_at = np.empty(count, np.int64)
        self._will_search = np.empty(count, np.bool_)
        self._related_to = np.empty(count, np.int64)
        self._leave(np.arange(count), np.full(count, start))

    def act(self, until: int, policy: Policy) -> None:
        """Play out every search and page that begins before `until`, for all waiting users at once."""
        while len(users := np.flatnonzero(self._next_at < until)):
            self._search(users[self._will_search[users]])
            if len(users := users[self._next_at[users] < until]):
                requests = Requests(users, self._next_at[users], self._related_to[users], self._requests + 1)
                self._browse(requests, policy.pages(requests))

    def recall(self, now: int) -> None:
        """Those who are away for long choose again when to come back, at the rates as they are now."""
        away = np.flatnonzero(self._next_at > now + HOUR)
        self._leave(away, np.full(len(away), now))

    def _search(self, users: Ints) -> None:
        site, at = self._site, self._next_at[users]
        # The largest of the tastes plus Gumbel noise is a draw from their softmax.
        noise = self._rng.gumbel(size=(len(users), len(TOPICS)))
        topics = np.argmax(2 * site.config.taste * site.users.topic_taste[users] + noise, axis=1)
        queries = draw_queries(topics, site.users.language[users], self._rng)
        self._log.add("search", user=users, query=queries, timestamp=at, received_at=at + self._delay(len(users)))
        site.memory.add_searches(users, topics, at)
        self._will_search[users] = False
        self._next_at[users] += self._pause(len(users))

    def _browse(self, requests: Requests, pages: Ints) -> None:
        site = self._site
        page, slot = np.nonzero(pages != NONE)
        users, videos, at = requests.users[page], pages[page, slot], requests.at[page]
        related = requests.related_to[page] != NONE
        # A device that is offline holds back the whole page, so a click never arrives before its impression.
        delay = self._delay(len(pages))[page]
        shown = {
            "user": users,
            "video": videos,
            "request": requests.first + page,
            "position": slot + 1,
            "related": related.astype(np.int64),
        }
        self._requests += len(pages)
        if site.config.log_served:
            self._log.add("served", **shown, timestamp=at, received_at=at)
        if site.config.scroll < 1:
            seen = slot < self._rng.geometric(1 - site.config.scroll, len(pages))[page]
            page, slot, users, videos, at, delay = (own[seen] for own in (page, slot, users, videos, at, delay))
            related, shown = related[seen], {name: values[seen] for name, values in shown.items()}

        probability = site.click_probability(users, videos, at, slot + 1, related)
        completion = site.completion(users, videos)
        self._log.add(
            "impression",
            **shown,
            timestamp=at,
            received_at=at + delay,
            click_probability=probability,
            expected_watch_seconds=probability * completion * site.videos.duration_seconds[videos],
            convert_probability=probability * completion * site.config.convert_rate,
        )
        site.memory.add_impressions(users, videos)

        hit = self._rng.random(len(page)) < probability
        clicks = {name: values[hit] for name, values in shown.items()}
        finished_at = requests.at.copy()
        np.maximum.at(finished_at, page[hit], self._watch(clicks, completion[hit], at[hit], delay[hit]))
        self._go_on(requests.users, finished_at, watched=finished_at > requests.at)

    def _watch(self, clicks: dict[str, Ints], completion: Floats, shown_at: Ints, delay: Ints) -> Ints:
        """Watch each page's clicked videos in turn, from the top. Gives the time at which each watch ends."""
        site, users, videos = self._site, clicks["user"], clicks["video"]
        # A wide Beta: many watches are abandoned at once, and many run to the end.
        share = self._rng.beta(2 * completion, 2 * (1 - completion))
        milliseconds = np.maximum(1000 * share * site.videos.duration_seconds[videos], 1).astype(np.int64)
        length = 1000 * milliseconds

        spent = self._pause(len(users)) + length
        total = np.cumsum(spent)
        ended_at: Ints = shown_at + total - (total - spent)[np.searchsorted(users, users)]
        started_at = ended_at - length
        clicked_at = started_at - SECOND // 2
        seconds = milliseconds / 1000
        self._log.add("click", **clicks, timestamp=clicked_at, received_at=clicked_at + delay)
        self._log.add("watch", **clicks, timestamp=started_at, received_at=ended_at + delay, watch_seconds=seconds)
        liked = self._rng.random(len(users)) < 0.2 * share**2
        likes = {name: values[liked] for name, values in clicks.items()}
        self._log.add("like", **likes, timestamp=ended_at[liked], received_at=(ended_at + delay)[liked])
        if site.config.convert_rate:
            self._convert(clicks, share, ended_at + delay)
        site.memory.add_watches(users, videos, site.videos.channel[videos], started_at)
        return ended_at

    def _convert(self, clicks: dict[str, Ints], share: Floats, since: Ints) -> None:
        config, rng = self._site.config, self._conversion_rng
        converts = rng.random(len(share)) < config.convert_rate * share
        at = (since + (rng.beta(1, 2.5, len(share)) * config.convert_days * DAY).astype(np.int64))[converts]
        self._log.add("convert", **{name: own[converts] for name, own in clicks.items()}, timestamp=at, received_at=at)

    def _go_on(self, users: Ints, at: Ints, watched: Bools) -> None:
        """Someone who found a video is likelier to open another page, often the one beside that video."""
        at = at + self._pause(len(users))
        related = watched & (self._rng.random(len(users)) < 0.6)
        self._next_at[users] = at
        self._related_to[users] = np.where(related, self._site.memory.recently_watched.latest(users), NONE)
        leaving = self._rng.random(len(users)) < np.where(watched, 0.35, 0.6)
        self._leave(users[leaving], at[leaving])

    def _leave(self, users: Ints, at: Ints) -> None:
        away = self._rng.exponential(DAY / self._site.users.visits_per_day[users])
        self._next_at[users] = at + away.astype(np.int64)
        self._will_search[users] = self._rng.random(len(users)) < self._site.config.search_share
        self._related_to[users] = NONE

    def _pause(self, count: int) -> Ints:
        return self._rng.integers(2 * SECOND, 20 * SECOND, count)

    def _delay(self, count: int) -> Ints:
        """From an event to its arrival: under a second, or else from 2 minutes to 6 hours."""
        prompt = self._rng.integers(SECOND // 50, SECOND, count)
        late = np.exp(self._rng.uniform(np.log(2 * MINUTE), np.log(6 * HOUR), count)).astype(np.int64)
        return np.where(self._rng.random(count) < self._site.config.late_share, late, prompt)
