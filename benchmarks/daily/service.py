"""A simulated site with a few days of history, and a recommender that serves it a day at a time."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from benchmarks.harness import sites
from nextwatch.serving import Recommender
from nextwatch.simulator import Api, Driver, InProcess, Run, Simulation, SiteConfig
from nextwatch.store.clock import DAY, HOUR
from nextwatch.store.workspace import Workspace

HISTORY_DAYS, DAYS = 3, 14


def new_site(seed: int, users: int) -> Run:
    return Run(SiteConfig(seed=seed, users=users, videos=2000, channels=250, days=HISTORY_DAYS + DAYS), sites.START)


def with_history(run: Run) -> AbstractContextManager[Workspace]:
    """The site's own policy serves these days. Use it under the run's clock."""
    return sites.workspace(run.advance(run.now + HISTORY_DAYS * DAY))


class Service:
    def __init__(self, run: Run, recommender: Recommender, api: Api) -> None:
        self._run, self._recommender = run, recommender
        # Popularity has no related videos, so every system fills every page from the home feed.
        self._driver = Driver(run, api, step=4 * HOUR, related=False)

    def day(self) -> Simulation:
        day = self._driver.advance(self._run.now + DAY)
        while self._recommender.health().buffered:
            time.sleep(0.2)
        return day


@contextmanager
def served(run: Run, workspace: Workspace, wrap=lambda api: api) -> Iterator[Service]:
    with Recommender(workspace, {"candidates": 200}) as recommender:
        yield Service(run, recommender, wrap(InProcess(recommender, workspace)))
