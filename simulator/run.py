"""Moves a site through time."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nextwatch.simulator.audience import Audience
from nextwatch.simulator.config import SiteConfig
from nextwatch.simulator.log import Log
from nextwatch.simulator.policy import LoggingPolicy, Policy
from nextwatch.simulator.site import Site
from nextwatch.simulator.world import draw_users, draw_videos
from nextwatch.store import clock
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace

# How often a policy is refreshed. Longer steps have more users acting at once, and so run faster.
_STEP = 6 * clock.HOUR


@dataclass(frozen=True)
class Simulation:
    events: pa.Table  # In order of timestamp.
    videos: pa.Table  # All that have been published so far.
    users: pa.Table
    truth: pa.Table  # One row for each impression in `events`, in the same order.
    site: Site

    def import_into(self, workspace: Workspace) -> None:
        """As history: the videos, the users, and then the events."""
        import_rows(workspace, "videos", self.videos)
        import_rows(workspace, "users", self.users)
        import_rows(workspace, "events", self.events)


class Run:
    """A site that opens at `start`, in epoch microseconds, and publishes videos for `config.days`."""

    def __init__(self, config: SiteConfig, start: int) -> None:
        # With a stream each, a change of policy or of one size leaves the rest of the world as it was.
        for_users, for_videos, for_policy, for_audience = np.random.default_rng(config.seed).spawn(4)
        self.site = Site(config, draw_users(config, for_users), draw_videos(config, start, for_videos))
        self.policy: Policy = LoggingPolicy(self.site, for_policy)
        self.now = start
        self._log = Log(self.site)
        self._audience = Audience(self.site, self._log, start, for_audience)
        self._moment: int | None = None

    def as_clock(self) -> AbstractContextManager[None]:
        """In this block, the site's time is the whole process's: `now`, or that of the page being asked for."""
        return clock.replaced(lambda: self._moment or self.now)

    @contextmanager
    def at(self, moment: int) -> Iterator[None]:
        """Set the site's clock to a time within the step, for the length of the block."""
        self._moment = moment
        try:
            yield
        finally:
            self._moment = None

    def crowd(self, times: float) -> None:
        """From now on, users visit this many times as often."""
        self.site.users.visits_per_day[:] *= times
        self._audience.recall(self.now)

    def advance(self, until: int) -> Simulation:
        """Run on under `self.policy`, and give the events received since the last call and before `until`.

        A watch that is still playing, or an event that is still on its way, comes with a later call.
        """
        if until < self.now:
            raise ValueError(f"The site is at {clock.to_iso(self.now)} and cannot go back in time.")
        while self.now < until:
            self.policy.refresh(self.now)
            self.now = min(self.now + _STEP, until)
            self._audience.act(self.now, self.policy)
        events, truth = self._log.take(until)
        videos = self.site.videos.table.slice(0, int(self.site.videos.published_by(until)))
        return Simulation(events, videos, self.site.users.table, truth, self.site)


def simulate(config: SiteConfig, end: int | None = None) -> Simulation:
    """The `config.days` before `end`, in epoch microseconds; by default, now. `end` only shifts the times."""
    end = clock.now() if end is None else end
    return Run(config, start=end - round(config.days * clock.DAY)).advance(end)
