import os
import shutil
from pathlib import Path

import pytest

from nextwatch.store import applying
from nextwatch.store.workspace import Workspace


@pytest.fixture(scope="session")
def applied(tmp_path_factory):
    """The folder of an empty workspace with the shipped features. Copy it; do not write to it."""
    workspace = applying.init(tmp_path_factory.mktemp("applied") / "workspace")
    workspace.database.dispose()
    return workspace.root


@pytest.fixture
def workspace(applied, tmp_path):
    return Workspace(shutil.copytree(applied, tmp_path / "workspace"))


@pytest.fixture(scope="session")
def real_data():
    if "NEXTWATCH_DATA" not in os.environ:
        pytest.skip("NEXTWATCH_DATA does not name a folder with the KuaiRand and MovieLens files")
    return Path(os.environ["NEXTWATCH_DATA"])
