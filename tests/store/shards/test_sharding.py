"""Shapes that the state machine's histories, which also run in shards, do not have."""

import subprocess
import sys
from datetime import timedelta
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from sharded import in_shards, whole

from nextwatch.store import clock, erasure, scratch
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features import columns, offline, registry
from nextwatch.store.features.aggregations import Count, Last, Max
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.definitions import Definitions, Key, StoredView
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import import_rows
from nextwatch.store.online import materialize
from nextwatch.store.shards import Local
from nextwatch.store.workspace import Workspace
from nextwatch.training.evaluation import held_out
from nextwatch.training.samples import Samples

START, EVENTS = 1_700_000_000 * clock.SECOND, 3000
FEATURES = {
    "plays": Count(),
    "recent": Count(window=timedelta(minutes=4)),
    "viewers": Last("user_id", n=2),
    "longest": Max("watch_seconds"),
}
VIEW = StoredView(name="by_video", table="events", keys=(Key(name="video_id"),), features=FEATURES)


def watches(numbers, **more):
    """One a second, nine in ten of the video `huge`."""
    return pa.table(
        {
            "user_id": [f"u{n}" for n in numbers],
            "video_id": ["huge" if n % 10 else f"v{n % 70}" for n in numbers],
            "timestamp": START + np.array(numbers) * clock.SECOND,
            "watch_seconds": np.array(numbers) % 7,
        }
        | {name: [value] * len(numbers) for name, value in more.items()}
    )


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A third of the events were received at one instant."""
    workspace = Workspace.create(tmp_path_factory.mktemp("site"))
    registry.write(workspace.database, b"", Definitions(views=(VIEW,)))
    import_rows(workspace, "events", watches([n for n in range(EVENTS) if n % 3]))
    import_rows(workspace, "events", watches(range(0, EVENTS, 3), received_at=START + 2000 * clock.SECOND))
    return FeatureStore(workspace)


@pytest.fixture
def plan(plain):
    return plain.plan(plain.definitions(), list(FEATURES))


def asking(videos, seconds):
    return {"video_id": Texts.of(videos), REQUEST_TIME: columns.times(START + np.array(seconds) * clock.SECOND)}


def values(features):
    return {name: columns.to_list(column, len(column)) for name, column in features.items()}


def test_a_huge_key_is_joined_in_stretches_that_keep_to_the_memory(plain, plan):
    rng = np.random.default_rng(0)
    videos = rng.choice(["huge"] * 9 + ["v10", "v20", "unseen", None], EVENTS).tolist()
    rows = asking(videos, np.where(rng.random(EVENTS) < 0.3, 2000, rng.integers(-10, EVENTS + 500, EVENTS)))
    store = in_shards(plain.workspace.root, 800_000, Local())
    with (
        mock.patch.object(offline, "sort_events", wraps=offline.sort_events) as events,
        mock.patch.object(offline, "sort_requests", wraps=offline.sort_requests) as requests,
    ):
        joined, blocks = store.join(plan, rows, Fit()), list(store.join_blocks(plan, rows, Fit()))
    assert values(joined) == values(whole(blocks)) == values(plain.join(plan, rows, Fit()))
    # A shard has room for some 370 rows.
    assert max(len(call.args[0]) for call in events.call_args_list) < 500
    assert max(len(call.args[2]) for call in requests.call_args_list) < 500
    assert len(blocks) > 5
    assert not list(plain.workspace.data.glob(f"{scratch.PREFIX}*"))


def test_values_worked_by_hand(plain, plan):
    store = in_shards(plain.workspace.root, 800_000)
    joined = values(store.join(plan, asking(["huge", "unseen", "huge"], [EVENTS + 10, 5, 5]), Fit()))
    # Of the first five, 0 and 3 are late, and 4 lasts until second 8. Watch 2 ends at second 4.
    assert joined["plays"] == [2700, 0, 2]
    assert joined["viewers"] == [["u2998", "u2999"], [], ["u1", "u2"]]


@pytest.mark.parametrize("videos, seconds", [([], []), (["unseen", None], [9]), (["huge"], [50, 9]), (["v10"], [99])])
def test_no_rows_no_events_and_a_row_that_stands_for_all(plain, plan, videos, seconds):
    store, rows = in_shards(plain.workspace.root, 2_000_000), asking(videos, np.array(seconds, int))
    expected = values(plain.join(plan, rows, Fit()))
    assert values(store.join(plan, rows, Fit())) == expected
    assert [values(block) for _, block in store.join_blocks(plan, rows, Fit())] == [expected][: len(videos)]


def test_a_small_job_writes_nothing(plain, plan):
    with mock.patch("nextwatch.store.shards.shuffle.write", side_effect=AssertionError("sharded")):
        assert len(list(plain.join_blocks(plan, asking(["huge", "v10"], [5]), Fit()))) == 1
        plain.materialize(rebuild=True)


def test_an_import_is_added_in_shards_unless_it_is_much_of_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(materialize, "_FEW_ROWS", 10)
    monkeypatch.setattr(materialize, "_MANY_ROWS", 100)
    registry.write(Workspace.create(tmp_path).database, b"", Definitions(views=(VIEW,)))
    store = in_shards(tmp_path, 200_000)
    plan, builds = store.plan(store.definitions(), ["plays", "viewers"]), []
    store.materialize()
    for numbers in ([], range(200, 1000), range(200)):
        import_rows(store.workspace, "events", watches(numbers))
        builds.append(store.online.head().build)
    assert builds[0] != builds[1] == builds[2]
    rows = {"video_id": Texts.of(["huge", "v0"])}
    online = store.online.read(lambda snapshot: plan.run(rows | request_time(snapshot), snapshot, Fit()))
    assert values(online) == {"plays": [900, 15], "viewers": [["u998", "u999"], ["u910", "u980"]]}


def test_a_log_without_its_held_out_watches_is_joined_in_shards(plain, plan):
    store = in_shards(plain.workspace.root, 800_000, Local())
    hidden = Samples({"user_id": Texts.of(["u1"])} | asking(["huge"], [0]))
    store.workspace.log = held_out.log_without(store.workspace.log, hidden)
    assert values(store.join(plan, asking(["huge"], [5]), Fit()))["viewers"] == [["u2"]]


SPILLING = """
import os, sys, time
from nextwatch.store import duck
from nextwatch.store.workspace import Workspace

# As in another container, where this process's number and host say nothing.
os.getpid = lambda: 1
workspace = Workspace(sys.argv[1])
duck.keep_within(duck.Limits(2**24, workspace.data))
db = duck.connect()
db.execute("CREATE TEMP TABLE staged AS SELECT md5(range::VARCHAR) FROM range(500_000)")
with workspace.scratch() as folder:
    (folder / "shard").write_text("ann")
    print(flush=True)
    time.sleep(600)
"""


def test_what_a_killed_process_leaves_goes_with_an_erasure_and_not_before(tmp_path):
    workspace = Workspace.create(tmp_path)
    with subprocess.Popen([sys.executable, "-c", SPILLING, tmp_path], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            Workspace(tmp_path)
            assert len(list(workspace.data.glob(f"{scratch.PREFIX}*"))) == 2
            with workspace.scratch() as own:
                child.kill()
                child.wait()
                erasure.erase(workspace, ["ann"])
                assert list(workspace.data.glob(f"{scratch.PREFIX}*")) == [own]
        finally:
            child.kill()


def test_opening_a_workspace_sweeps_it(tmp_path):
    (left := Workspace.create(tmp_path).data / f"{scratch.PREFIX}7-0").mkdir()
    Workspace(tmp_path)
    assert not left.exists()
