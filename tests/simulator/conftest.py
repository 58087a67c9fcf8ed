import duckdb
import pytest

from nextwatch.simulator import Simulation, SiteConfig, simulate


@pytest.fixture(scope="package")
def end() -> int:
    return 1_800_000_000_000_000


@pytest.fixture(scope="package")
def simulation(end) -> Simulation:
    return simulate(SiteConfig(users=2000, videos=600, channels=100, days=3, activity=0.8), end)


@pytest.fixture(scope="package")
def log(simulation) -> duckdb.DuckDBPyConnection:
    """The simulation's tables, and a view for each kind of event."""
    log = duckdb.connect(config={"threads": 1})
    for name in ("events", "videos", "users", "truth"):
        log.register(name, getattr(simulation, name))
    for event in ("impression", "click", "watch", "search"):
        log.execute(f"create view {event} as from events where event = '{event}'")
    return log
