"""The engine ray, on two nodes in a network namespace."""

import json
import shutil
import subprocess
import sys
from importlib import util
from pathlib import Path

import pytest
import two_nodes

from nextwatch.store import scratch
from nextwatch.store.errors import NextwatchError
from nextwatch.store.workspace import Workspace


@pytest.fixture(scope="module")
def found(imported_folder, tmp_path_factory):
    if reason := two_nodes.lacking() if util.find_spec("ray") else "Ray is not installed":
        pytest.skip(reason)
    folder = shutil.copytree(imported_folder, tmp_path_factory.mktemp("cluster") / "workspace")
    command = [sys.executable, two_nodes.__file__, sys.executable, Path(__file__).with_name("on_ray.py"), folder]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=900).stdout
    return json.loads(output) | {"left": list(folder.glob(f"data/{scratch.PREFIX}*"))}


# One test, so that no second process of the suite starts a cluster too.
def test_ray_gives_the_local_bits_also_when_workers_and_a_node_are_killed(found):
    assert found["ray"] == found["local"]
    assert found["ray_online"] == found["local_online"]
    assert len({node for nodes in found["steady"] for node in nodes}) == 2

    assert found["ray_killed"] == found["local"]
    assert sum(len(nodes) > 1 for nodes in found["killed"]) >= 3

    assert found["error"] == "The disk is full."
    assert not found["left"]


def test_without_ray_the_error_names_the_extra(imported, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(NextwatchError, match=r"pip install '\.\[ray\]'"):
        Workspace(imported.root, engine="ray").online.materialize(rebuild=True)
    with pytest.raises(NextwatchError, match="'local' or 'ray'"):
        Workspace(imported.root, engine="spark")
