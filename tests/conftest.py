import os
import shutil
from collections import Counter
from contextlib import closing

import pyarrow.compute as pc
import pytest
import torch
from helpers import copy_of
from servers import PostgresServer, RedisServer

from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import applying, clock
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace
from nextwatch.training import train

# Test processes run side by side, and their idle threads would spin against each other.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def applied(tmp_path_factory):
    """The folder of an empty workspace with the shipped features. Copy it; do not write to it."""
    workspace = applying.init(tmp_path_factory.mktemp("applied") / "workspace")
    workspace.database.dispose()
    return workspace.root


@pytest.fixture
def workspace(applied, tmp_path):
    return copy_of(applied, tmp_path)


@pytest.fixture(scope="session")
def site():
    """A small simulated site whose log ends now."""
    return simulate(SiteConfig(seed=5, users=300, videos=250, channels=25, days=8))


@pytest.fixture(scope="session")
def regular(site):
    """The site's user with the most watches."""
    watchers = site.events.filter(pc.field("event") == "watch")["user_id"].to_pylist()
    return Counter(watchers).most_common(1)[0][0]


@pytest.fixture(scope="session")
def imported_folder(applied, site, tmp_path_factory):
    workspace = copy_of(applied, tmp_path_factory.mktemp("imported"))
    for table in ("videos", "users", "events"):
        import_rows(workspace, table, getattr(site, table))
    workspace.database.dispose()
    return workspace.root


@pytest.fixture(scope="session")
def trained_folder(imported_folder, tmp_path_factory):
    workspace = copy_of(imported_folder, tmp_path_factory.mktemp("trained"))
    train(workspace, {"retriever.max_rounds": 4})
    workspace.database.dispose()
    return workspace.root


@pytest.fixture
def imported(imported_folder, tmp_path):
    """A workspace that holds the site's log."""
    return copy_of(imported_folder, tmp_path)


@pytest.fixture
def trained(trained_folder, tmp_path):
    """A workspace that holds the site's log, with the default model live."""
    return copy_of(trained_folder, tmp_path)


@pytest.fixture
def frozen_clock():
    """Time stands still, a minute from now."""
    moment = clock.now() + clock.MINUTE
    with clock.replaced(lambda: moment):
        yield moment


@pytest.fixture(scope="session")
def redis_server():
    with closing(RedisServer()) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with closing(PostgresServer()) as server:
        yield server


@pytest.fixture
def use_servers(redis_server, postgres_server):
    """Point a workspace's folder at Redis, and at an empty PostgreSQL database, which it then moves into."""

    def use_servers(folder):
        settings = f'[store]\ndatabase = "{postgres_server.new_database()}"\nonline = "{redis_server.url}"\n'
        (folder / "nextwatch.toml").write_text(settings)

    return use_servers


@pytest.fixture
def on_servers(applied, use_servers, tmp_path):
    """As `workspace`, on Redis and PostgreSQL."""
    folder = shutil.copytree(applied, tmp_path / "workspace")
    use_servers(folder)
    workspace = Workspace(folder)
    yield workspace
    workspace.database.dispose()
