from copy import deepcopy

import pytest
from helpers import copy_of

from nextwatch import serving, training
from nextwatch.simulator import Run, SiteConfig
from nextwatch.store.clock import DAY
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.ingest import ImportOptions, import_rows
from nextwatch.store.runs import CheckedDay
from nextwatch.training.refreshing import days

_IN_SECONDS = ImportOptions.parse({"mapping": ["watch_seconds=watch_seconds:s"]})


class World:
    """A simulated site at midnight, and its workspace, with m1 live."""

    def __init__(self, run, workspace):
        self.run, self.workspace, self.models = run, workspace, FeatureStore(workspace).models

    def pass_day(self, spoil=lambda events: events):
        """Returns the day, whose events are imported at its end."""
        day = self.run.advance(self.run.now + DAY)
        self.send(spoil(day.events))
        return days.of(self.run.now - 1)

    def send(self, events):
        import_rows(self.workspace, "events", events, _IN_SECONDS)

    def daily(self, settings=None, audit=serving.audit, **options):
        return training.daily(self.workspace, settings, audit=audit, **options)


@pytest.fixture(scope="package")
def first_days(applied, tmp_path_factory):
    run = Run(SiteConfig(seed=3, users=200, videos=250, channels=25, days=8), 20_000 * DAY)
    workspace = copy_of(applied, tmp_path_factory.mktemp("daily"))
    with run.as_clock():
        history = run.advance(run.now + 4 * DAY)
        for table, rows in ("videos", run.site.videos.table), ("users", history.users), ("events", history.events):
            import_rows(workspace, table, rows)
        training.train(workspace, {"retriever.name": "popular", "ranker.name": "none"})
    workspace.database.dispose()
    return run, workspace.root


@pytest.fixture
def world(first_days, tmp_path):
    run = deepcopy(first_days[0])
    with run.as_clock():
        yield World(run, copy_of(first_days[1], tmp_path))


@pytest.fixture
def unchecked(monkeypatch):
    """Every day is sound, at no cost."""
    monkeypatch.setattr(
        "nextwatch.training.refreshing.screening.screen",
        lambda workspace, day, set_aside: CheckedDay(day=day, findings=(), is_set_aside=False),
    )
