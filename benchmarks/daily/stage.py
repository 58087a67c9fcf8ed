"""A simulated site with a few days of history, and a recommender that serves it a day at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nextwatch.serving import Recommender
from nextwatch.simulator import Api, Driver, InProcess, Run, Simulation, SiteConfig
from nextwatch.store import applying
from nextwatch.store.clock import DAY, HOUR
from nextwatch.store.workspace import Workspace

HISTORY_DAYS, DAYS = 3, 14
_MIDNIGHT = 20_000 * DAY


def new_site(seed: int, users: int) -> Run:
    return Run(SiteConfig(seed=seed, users=users, videos=2000, channels=250, days=HISTORY_DAYS + DAYS), _MIDNIGHT)


def with_history(run: Run, folder: Path) -> Workspace:
    """The site's own policy serves these days. Call it under the run's clock."""
    history, workspace = run.advance(run.now + HISTORY_DAYS * DAY), applying.init(folder)
    history.import_into(workspace)
    return workspace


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
def service(run: Run, workspace: Workspace, wrap=lambda api: api) -> Iterator[Service]:
    with Recommender(workspace, {"candidates": 200}) as recommender:
        yield Service(run, recommender, wrap(InProcess(recommender, workspace)))
