import sys
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from nextwatch.serving import Recommender, audit
from nextwatch.serving.feature_log.replay import share_joins
from nextwatch.store import clock
from nextwatch.store.clock import DAY, HOUR
from nextwatch.store.features import registry
from nextwatch.store.features.folds import CELL
from nextwatch.store.ingest import import_rows
from nextwatch.store.online.cells import ViewCells
from nextwatch.store.online.embedded import open_embedded
from nextwatch.store.workspace import Workspace


def serve(workspace, users=("u1",), k=5):
    with Recommender(Workspace(workspace.root)) as recommender:
        return [recommender.recommend(user, k) for user in users]


def corrupt(workspace, view_name, owner, feature):
    """Add 1 to one stored number of a feature."""
    view = ViewCells(next(view for view in registry.current(workspace.database).stored if view.name == view_name))
    slot = max(number for number, slot in enumerate(view.slots) if slot.feature == feature)
    with open_embedded(workspace.data / "online").writing() as kv:
        (key,) = view.keys([owner])
        cells = np.frombuffer(kv.get([key])[0], CELL).copy()
        cells["value"][np.flatnonzero(cells["slot"] == slot)[-1]] += 1
        kv.put([(key, cells.tobytes())])


def test_over_a_million_values_match(trained):
    serve(trained, [f"u{n}" for n in range(1, 221)])
    report = audit(trained)
    assert (report.requests, report.mismatches) == (220, 0)
    assert report.values > 1_000_000


@pytest.mark.parametrize("whose", ["user", "returned video", "other candidate"])
def test_a_billionth_of_a_second_in_the_online_store_fails_the_audit(trained, regular, whose):
    (answer,) = serve(trained, [regular], k=1000)
    if whose == "user":
        view, owner, feature = "user_activity", regular, "user_watch_seconds_30d"
    else:
        view, feature = "video_activity", "video_watch_seconds_30d"
        owner = answer.items[0 if whose == "returned video" else 20].video_id
    corrupt(trained, view, owner, feature)
    (answer,) = serve(trained, [regular])

    report = audit(trained)
    assert report.mismatches > 0
    assert f"{view}:{feature} in request {answer.request_id}" in report.examples
    assert audit(trained).mismatches == report.mismatches
    # Blocks that end within a request, and wait on disk.
    trained.sharding = replace(trained.sharding, memory=2_000_000)
    assert audit(trained, again=True) == replace(report, new_requests=2)


def test_rebuilding_mends_a_corrupt_store(trained, regular):
    corrupt(trained, "user_activity", regular, "user_clicks_30d")
    serve(trained, [regular])
    assert audit(trained).mismatches > 0
    trained.online.materialize(rebuild=True)
    later = clock.now() + HOUR
    with clock.replaced(lambda: later):
        serve(trained, [regular])
    report = audit(trained, since=clock.to_datetime(later) - timedelta(minutes=1))
    assert (report.requests, report.mismatches) == (1, 0)


def test_requests_still_match_after_the_past_is_backfilled(trained):
    serve(trained)
    yesterday = clock.now() - DAY
    import_rows(trained, "events", [{"user_id": "u1", "video_id": f"v{n}", "timestamp": yesterday} for n in (1, 2)])
    import_rows(trained, "videos", [{"video_id": "v3", "channel_id": "c1", "received_at": yesterday}])
    serve(trained)
    report = audit(trained)
    assert (report.requests, report.mismatches) == (2, 0)


def test_only_new_requests_are_compared_and_all_are_counted(trained):
    serve(trained, ["u1", "u2"])
    first = audit(trained)
    serve(trained, ["u3"])
    second, again = audit(trained), audit(trained, again=True)
    assert [(r.requests, r.new_requests) for r in (first, second, again)] == [(2, 2), (3, 1), (3, 3)]
    assert second.values == again.values > first.values


def test_snapshots_share_a_join_unless_that_would_show_them_something_else(workspace):
    noon = 20_000 * DAY + 12 * HOUR
    received = [(noon - 90, noon - 90), (noon - 50, noon - 50), (noon - 5, noon - 5), (noon - 70, noon + 30)]
    commits = [SimpleNamespace(first_received=first, last_received=last) for first, last in received]
    snapshots = [(1, noon - 60), (1, noon - 40), (3, noon + 10), (2, noon + 5), (4, noon + 40)]
    joins = share_joins(commits, registry.current(workspace.database), *np.array(snapshots).T, hopeful=False)
    assert sorted((position, members.tolist(), (at - noon).tolist()) for position, members, at in joins) == [
        # The third commit was in flight, but the hourly tiles have moved since it was received.
        (2, [3], [5]),
        # The second snapshot is joined just as the commit that it missed was received.
        (3, [0, 1, 2], [-60, -50, 10]),
        # The last commit reaches into the past.
        (4, [4], [40]),
    ]


def test_live_sign_ups_share_a_join_and_a_request_that_one_would_change_still_matches(trained):
    with Recommender(trained) as recommender:
        for number in range(5):
            recommender.recommend("early" if number == 2 else "u1")
            import_rows(trained, "users", [{"user_id": "early" if number == 2 else number, "age": 30}], live=True)
    module = sys.modules[audit.__module__]
    with mock.patch.object(module, "_Comparison", wraps=module._Comparison) as joins:
        report = audit(trained)
    assert (report.requests, report.mismatches, joins.call_count) == (5, 0, 2)
