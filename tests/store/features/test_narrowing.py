"""What a small join reads. The state machine checks its values through any history."""

from datetime import timedelta
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from sharded import in_shards

from nextwatch.store.clock import DAY, HOUR
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns, narrowing, offline, registry
from nextwatch.store.features.aggregations import Count, Latest, Sum
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.definitions import Definitions, Key, StoredView
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import import_rows
from nextwatch.store.shards import Local
from nextwatch.store.workspace import Workspace

START, HOURS = 19_000 * DAY, 1000
VIDEO, CHANNEL, ONE_DAY = Key(name="video_id"), Key(name="channel_id", table="videos"), timedelta(days=1)
VIEWS = (
    StoredView(
        name="catalogue", table="videos", keys=(VIDEO,), features={"channel": Latest("channel_id", dtype="text")}
    ),
    StoredView(name="video", table="events", keys=(VIDEO,), features={"seconds": Sum("watch_seconds")}),
    StoredView(name="channel", table="events", keys=(CHANNEL,), features={"plays": Count(window=ONE_DAY)}),
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A watch of 2 s on each hour: of v0 to v9 in turn for 100 hours, then of `hit`. v1 and v2 share a channel."""
    workspace = Workspace.create(tmp_path_factory.mktemp("site"))
    registry.write(workspace.database, b"", Definitions(views=VIEWS))
    videos = [{"video_id": f"v{n}", "channel_id": f"c{(n + 1) // 2}"} for n in range(10)]
    import_rows(workspace, "videos", [*videos, {"video_id": "hit", "channel_id": "hits"}])
    events = {
        "user_id": ["u"] * HOURS,
        "video_id": [f"v{n % 10}" if n < 100 else "hit" for n in range(HOURS)],
        "timestamp": START + np.arange(HOURS) * HOUR,
        "watch_seconds": [2] * HOURS,
    }
    import_rows(workspace, "events", pa.table(events))
    return FeatureStore(workspace)


def join(store, video, hours):
    rows = {"video_id": Texts.of([video]), REQUEST_TIME: columns.times(START + np.array(hours) * HOUR)}
    joined = store.join(store.plan(store.definitions(), ["seconds", "plays"]), rows, Fit())
    return {name: column.tolist() for name, column in joined.items()}


def test_a_few_keys_need_no_shards_where_the_whole_log_would(store):
    with mock.patch("nextwatch.store.shards.shuffle.write", side_effect=AssertionError("sharded")):
        # At hour 46, the window has hours 22, 31, 32, 41 and 42. At 47, hour 22 has left it.
        assert join(in_shards(store.workspace.root, 200_000, Local()), "v1", [46, 47]) == {
            "seconds": [10, 10],
            "plays": [5, 4],
        }


def test_a_key_that_is_most_of_the_log_is_summed_before_it_is_folded(store):
    with (
        # The sample then promises a small share, wrongly.
        mock.patch.object(narrowing, "_SAMPLED_ROWS", 100),
        mock.patch.object(offline, "sort_events", wraps=offline.sort_events) as folded,
    ):
        assert join(store, "hit", [900, 902]) == {"seconds": [1600, 1604], "plays": [24, 24]}
    assert max(len(call.args[0]) for call in folded.call_args_list) < 10


def test_sums_survive_sharding(store):
    assert join(in_shards(store.workspace.root, 200_000, Local()), "hit", [900, 902])["seconds"] == [1600, 1604]
