import gc
import threading
import time
import weakref
from unittest import mock

import pyarrow.parquet as pq
import pytest
from helpers import videos, watch
from servers import wait_until

from nextwatch.serving import Recommender, audit
from nextwatch.serving.deadline import Deadline
from nextwatch.serving.feature_log import writer
from nextwatch.serving.retrieval.charts import Chart
from nextwatch.serving.retrieval.inventory import Inventory
from nextwatch.store import clock, metadata
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.ingest import import_rows
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.models.stages import Ranker
from nextwatch.store.online.cells import ViewCells
from nextwatch.store.online.embedded import Lmdb

DOWN = Unavailable("It is down.")


@pytest.fixture
def server(trained):
    """Its deadline is so long that only a failure degrades it."""
    with Recommender(trained, {"deadline_ms": 60_000}, degrade=True) as recommender:
        yield recommender


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


def another_model(workspace):
    registry = ModelRegistry(workspace)
    return registry.register(registry.load()).id


def test_a_stuck_part_is_left_out_until_it_comes_back(gate):
    deadline, entered = Deadline(), []

    def work(attempt):
        if attempt.begin("looking up", "store"):
            entered.append(gate.wait())
        attempt.begin("end")
        return attempt.degraded

    assert [deadline.run(work, 2) for _ in range(3)] == [["store"]] * 3
    gate.set()
    wait_until(lambda: deadline.run(work, 2) == [])
    assert len(entered) == 2


def test_slow_sources_are_waited_for_when_no_others_can_fill_the_page(trained, regular, monkeypatch):
    with Recommender(trained, {"deadline_ms": 200}, degrade=True) as server:
        for owner, name in (Inventory, "nearest"), (Chart, "top"):
            find = getattr(owner, name)
            monkeypatch.setattr(owner, name, lambda *a, find=find, **more: time.sleep(0.15) or find(*a, **more))
        assert [len(server.recommend(regular).items) for _ in range(3)] == [10] * 3


def test_work_that_is_no_parts_fault_is_waited_for(trained, regular, monkeypatch):
    fold = ViewCells.fold
    with Recommender(trained, {"deadline_ms": 400}, degrade=True) as server:
        monkeypatch.setattr(ViewCells, "fold", lambda *arguments: time.sleep(0.3) or fold(*arguments))
        assert not {"online_store", "event_log"} & set(server.recommend(regular).degraded)
        monkeypatch.undo()


def test_a_callers_mistake_is_raised_and_degrades_nobody(server):
    with pytest.raises(NextwatchError, match="not request context"):
        server.recommend("u1", device="tv")
    assert server.recommend("u1").degraded == ()


@pytest.mark.parametrize(
    ("part", "owner", "method"), [("similar", Inventory, "similar"), ("ranker", Ranker, "predict")]
)
def test_a_failed_part_is_named_and_the_rest_still_audits(server, trained, regular, part, owner, method):
    with mock.patch.object(owner, method, side_effect=RuntimeError):
        answer = server.recommend(regular, 20)
    assert (answer.degraded, len(answer.items)) == ((part,), 20)
    assert (answer.items[0].expected_watch_seconds is None) == (part == "ranker")
    server.close()
    report = audit(trained)
    assert (report.requests, report.with_defaults, report.mismatches) == (1, 0, 0)


def test_with_no_online_store_the_filters_hold_and_the_defaults_are_logged(server, trained, regular):
    before = server.recommend(regular, 1000, explain=True)
    hidden, watched, disliked = videos(before)[:3]
    import_rows(trained, "videos", [{"video_id": hidden, "available": False}], live=True)
    watch(trained, regular, [watched])
    watch(trained, regular, [disliked], event="dislike")
    with mock.patch.object(Lmdb, "reading", side_effect=DOWN):
        answer = server.recommend(regular, 1000, explain=True)
    assert answer.degraded == ("online_store",)
    assert set(videos(answer)) == set(videos(before)[3:])
    used, known = answer.items[0].features, {item.video_id: item.features for item in before.items}
    assert used["user_history:watched_ids"] == []
    assert used["video_attributes:channel"] == known[videos(answer)[0]]["video_attributes:channel"]

    wait_until(lambda: server.recommend(regular).degraded == ())
    server.close()
    logged = [pq.read_table(path) for path in trained.requests.glob(f"*/*{writer.DEFAULTS}")]
    row = next(row for table in logged for row in table.to_pylist() if row["request_id"] == answer.request_id)
    assert (row["degraded"], row["user.watched_ids"]) == (["online_store"], [])
    report = audit(trained)
    assert (report.requests, report.with_defaults, report.mismatches) == (2, sum(map(len, logged)), 0)


def test_a_server_starts_with_no_online_store_and_a_program_is_told(trained):
    with mock.patch.object(Lmdb, "reading", side_effect=DOWN):
        with Recommender(trained, {"deadline_ms": 60_000}, degrade=True) as server:
            assert len(server.recommend("u1", 5).items) == 5
        with pytest.raises(Unavailable):
            Recommender(trained)


def test_a_request_is_wholly_one_model_and_a_truncated_one_does_not_take_over(server, trained):
    registry = ModelRegistry(trained)
    second, third = another_model(trained), another_model(trained)
    predict, rankers = Ranker.predict, []

    def promote_midway(ranker, *arguments, **options):
        rankers.append(ranker)
        if len(rankers) == 1:
            registry.promote(second)
            server.refresh()
        return predict(ranker, *arguments, **options)

    with mock.patch.object(Ranker, "predict", promote_midway):
        assert [server.recommend("u1").model for _ in range(2)] == ["m1", second]
    assert rankers[0] is not rankers[-1]

    file = trained.data / "models" / third / "ranker.onnx"
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(NextwatchError, match="damaged"):
        registry.promote(third)
    metadata.set_fact(trained.database, "live_model", third)
    server.refresh()
    assert server.recommend("u1").model == server.health().model == second
    assert "damaged" in server.health().model_error


def test_a_replaced_model_is_freed_without_the_collector(server, trained):
    server.recommend("u1")
    old = weakref.ref(server._state.lineup.models[0].live.bundle.retriever.videos.vocabulary)
    gc.disable()
    try:
        ModelRegistry(trained).promote(another_model(trained))
        server.refresh()
        server.recommend("u1")
        wait_until(lambda: old() is None, 20)
    finally:
        gc.enable()


def test_a_full_buffer_and_a_full_disk_are_counted_and_the_audit_shows_them(trained, gate, monkeypatch):
    to_table = writer.to_table
    monkeypatch.setattr(writer, "_BUFFER_REQUESTS", 2)
    monkeypatch.setattr(writer, "_BATCH_REQUESTS", 1)
    monkeypatch.setattr(writer, "to_table", lambda requests: gate.wait() and to_table(requests))
    monkeypatch.setattr(pq, "write_table", mock.Mock(side_effect=OSError(28, "No space left on device")))
    with Recommender(trained, {"deadline_ms": 60_000}, degrade=True) as server:
        for _ in range(10):
            server.recommend("u1")
        gate.set()
    health = server.health()
    assert health.dropped["buffer_full"] >= 7 and health.dropped["write_failed"] >= 2
    assert (health.logged, health.buffered, audit(trained).dropped) == (0, 0, 10)


def test_the_feature_log_keeps_its_days_and_no_more(trained):
    start = clock.now()
    for day in 0, 2, 4:
        with clock.replaced(lambda day=day: start + day * clock.DAY), Recommender(trained, {"log_days": 3}) as one:
            one.recommend("u1")
    assert audit(trained).requests == 2
