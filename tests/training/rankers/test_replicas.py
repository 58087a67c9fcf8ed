"""Two processes that train together get the model of one. Ray Train only starts them: see benchmarks/scale/."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import two_nodes

from nextwatch.store.errors import NextwatchError
from nextwatch.training import cluster
from nextwatch.training.retrievers.windows import Windowed


def test_together_they_train_the_models_of_one(world, imported_folder, tmp_path):
    if reason := two_nodes.lacking():
        pytest.skip(reason)
    (tmp_path / "task").write_bytes(pickle.dumps(world().task(2000)))
    script = Path(__file__).with_name("in_pairs.py")
    command = [sys.executable, two_nodes.__file__, "--no-cluster", sys.executable, script, tmp_path, imported_folder]
    # It forks, which CUDA does not survive.
    subprocess.run(command, check=True, timeout=900, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    alone, first, second = (pickle.loads((tmp_path / name).read_bytes()) for name in ("alone", "0", "1"))
    assert len(alone) == 3
    for name, values in alone.items():
        np.testing.assert_array_equal(first[name], second[name], name)
        assert np.abs(first[name] - values).mean() < values.std() / 1000, name


def test_a_batch_is_shared_out_by_window():
    window, rows = np.array([0, 0, 1, 2, 2]), np.arange(10, 15)
    whole = Windowed(np.array([7, 8, 9]), 4, rows, window, np.array([2, 3, 3, 1, 3]))
    ends, _, rows, window, place = whole.part(0, 2)
    assert [list(own) for own in (ends, rows, window, place)] == [[7, 9], [10, 11, 13, 14], [0, 0, 1, 1], [2, 3, 1, 3]]
    assert whole.part(1, 2).rows.tolist() == [12]
    assert whole.part(3, 4).ends.tolist() == [9]


def test_workers_follow_the_gpus_or_else_the_machines():
    nodes = [{"CPU": 16, "GPU": 4}, {"CPU": 6}]
    assert cluster._workers(nodes, None, is_network=True) == (4, {"CPU": 4, "GPU": 1})
    assert cluster._workers(nodes, 2, is_network=False) == (1, {"CPU": 16})
    assert cluster._workers([{"CPU": 6}] * 2, 3, is_network=True) == (3, {"CPU": 3})
    with pytest.raises(NextwatchError, match="has room for 4"):
        cluster._workers(nodes, 5, is_network=True)
