"""Sizes, failures and interleavings that the state machine's short histories do not reach."""

from unittest import mock

import pyarrow as pa
import pytest

from nextwatch.store import clock
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features import columns, registry
from nextwatch.store.features.aggregations import Count, Last
from nextwatch.store.features.definitions import Definitions, Key, StoredView
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import import_rows
from nextwatch.store.online import building, head, materialize, owners
from nextwatch.store.workspace import Workspace

FEATURES = {"plays": Count(), "viewers": Last("user_id", n=2)}
BY_VIDEO = StoredView(name="by_video", table="events", keys=(Key(name="video_id"),), features=FEATURES)


@pytest.fixture
def store(tmp_path):
    workspace = Workspace.create(tmp_path)
    registry.write(workspace.database, b"", Definitions(views=(BY_VIDEO,)))
    workspace.online.materialize()
    return FeatureStore(workspace)


def watch(workspace, video, *users):
    start = clock.now() - clock.HOUR
    rows = [{"user_id": user, "video_id": video, "timestamp": start + n} for n, user in enumerate(users)]
    import_rows(workspace, "events", rows)


def values(store, snapshot, video):
    rows = request_time(snapshot) | {"video_id": Texts.of([video])}
    result = store.plan(snapshot.definitions, FEATURES).run(rows, snapshot, Fit())
    return [columns.to_list(column, 1)[0] for column in result.values()]


def read(store, video):
    return store.online.read(lambda snapshot: values(store, snapshot, video))


def test_a_snapshot_keeps_its_values_while_others_write_and_read(store):
    watch(store.workspace, "v", "a")

    def slow_request(snapshot):
        watch(store.workspace, "v", "b")
        assert read(store, "v") == [2, ["a", "b"]]
        return values(store, snapshot, "v")

    assert store.online.read(slow_request) == [1, ["a"]]
    assert read(store, "v") == [2, ["a", "b"]]


def test_a_reader_that_missed_more_updates_than_are_remembered_starts_afresh(store, monkeypatch):
    monkeypatch.setattr(head, "_UPDATES_REMEMBERED", 2)
    watch(store.workspace, "v", "a")
    assert read(store, "v") == [1, ["a"]]
    writer = Workspace(store.workspace.root)
    for video in "vwxy":
        watch(writer, video, "b")
    assert read(store, "v") == [2, ["a", "b"]]


def test_a_reader_follows_a_rebuild_that_numbers_the_terms_anew(store):
    watch(store.workspace, "w", "b")
    watch(store.workspace, "v", "a")
    assert read(store, "v") == [1, ["a"]]
    Workspace(store.workspace.root).online.materialize(rebuild=True)
    assert read(store, "v") == [1, ["a"]]


def test_rows_and_terms_can_span_batches_and_records(store, monkeypatch):
    monkeypatch.setattr(building, "_BATCH_ROWS", 3)
    monkeypatch.setattr(head, "_TERMS_PER_RECORD", 4)
    assert read(store, "v") == [0, []]
    writer = Workspace(store.workspace.root)
    for total, letter in (40, "a"), (80, "b"):
        watch(writer, "v", *(f"{letter}{n}" for n in range(40)))
        assert read(store, "v") == [total, [f"{letter}38", f"{letter}39"]]


def failing_updates():
    return mock.patch.object(materialize, "term_records", side_effect=OSError("disk full"))


def test_an_update_that_fails_is_made_with_the_next(store):
    assert read(store, "v") == [0, []]
    with failing_updates(), pytest.raises(OSError):
        watch(store.workspace, "v", "a")
    assert store.online.head().position == 0
    watch(store.workspace, "v", "b")
    assert read(store, "v") == read(FeatureStore(Workspace(store.workspace.root)), "v") == [2, ["a", "b"]]


def test_a_retry_that_is_acknowledged_as_a_duplicate_is_seen_by_a_running_reader(store):
    rows = [{"user_id": "a", "video_id": "v", "timestamp": clock.now() - clock.HOUR}]
    with failing_updates(), pytest.raises(OSError):
        import_rows(Workspace(store.workspace.root), "events", rows)
    assert import_rows(Workspace(store.workspace.root), "events", rows).duplicates == 1
    assert read(store, "v") == [1, ["a"]]


def test_a_view_that_is_removed_and_restored_behind_a_readers_back_is_not_stale(store):
    watch(store.workspace, "v", "a")
    assert read(store, "v") == [1, ["a"]]
    elsewhere = Workspace(store.workspace.root)
    for views in ((), (BY_VIDEO,)):
        watch(elsewhere, "v", f"b{len(views)}")
        registry.write(elsewhere.database, b"", Definitions(views=views))
        elsewhere.online.keep_up()
        if not views:
            watch(elsewhere, "v", "c")
    assert read(store, "v")[0] == 4


def test_a_lookup_reads_little_of_a_user_with_very_many_pairs(tmp_path, monkeypatch):
    workspace, keys = Workspace.create(tmp_path), (Key(name="user_id"), Key(name="video_id"))
    pairs = StoredView(name="pairs", table="events", keys=keys, features={"plays": Count()})
    registry.write(workspace.database, b"", Definitions(views=(pairs,)))
    store, start, read_bytes = FeatureStore(workspace), clock.now() - clock.HOUR, []
    unpack = owners.unpack
    monkeypatch.setattr(owners, "unpack", lambda values: read_bytes.append(sum(map(len, values))) or unpack(values))

    def play(videos):
        rows = {"user_id": ["bot"] * len(videos), "video_id": list(map(str, videos))}
        import_rows(workspace, "events", pa.table(rows | {"timestamp": [start + len(videos)] * len(videos)}))

    def look_up(snapshot):
        rows = {
            "user_id": Texts.of(["bot", "bot", "other", "bot", "bot"]),
            "video_id": Texts.of(["7", "8", "7", "8", "x"]),
        }
        plan = store.plan(snapshot.definitions, ["plays"])
        return plan.run(request_time(snapshot) | rows, snapshot, Fit())["plays"].tolist(), read_bytes[-1]

    play(range(1000))
    watch(workspace, "7", "other", "other", "other")
    assert store.online.read(look_up) == ([1, 1, 3, 1, 0], 1001 * 32)
    play(range(40_000))
    play([7])
    plays, size = store.online.read(look_up)
    assert plays == [3, 2, 3, 2, 0] and size < 20 * 32
