import hashlib
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from uuid import UUID

import pyarrow.parquet as pq

from nextwatch.store import clock, duck, metadata
from nextwatch.store.ingest import import_files
from nextwatch.store.tables import BOOKKEEPING, COLUMNS

T = datetime(2024, 3, 4)


def event(video="v", **columns):
    return {"user_id": "u", "video_id": video, "timestamp": T, **columns}


def after(seconds):
    return T + timedelta(seconds=seconds)


def test_stored_rows_have_every_column_with_its_type(site):
    site.rows([event(myScore=1)])
    site.rows([{"video_id": "v", "myScore": 1}], "videos")
    site.rows([{"user_id": "u", "myScore": 1}], "users")
    for table in ("events", "videos", "users"):
        db = duck.connect()
        rows = db.sql(f"FROM {site.workspace.log.scan(db, table, 3)}")
        types = dict(zip(rows.columns, map(str, rows.types), strict=True))
        assert types == COLUMNS[table] | BOOKKEEPING[table] | {"my_score": "VARCHAR"}


def test_events_are_stored_in_time_order(site):
    site.rows([event(timestamp=after(i * 7919 % 5000)) for i in range(5000)])
    (file,) = site.workspace.data.rglob("*.parquet")
    assert pq.read_table(file)["timestamp"].to_pylist() == [after(i) for i in range(5000)]


def test_the_three_shapes(site):
    site.rows([event("a")])
    site.rows([event("b", clicked=False), event("c", clicked=None)])
    report = site.rows(
        [
            event("d", event=" Click ", clicked=True),
            event("e", clicked=True),
            event("f", event="served"),
            event(None, event="search", query="猫"),
            event(None, event="like"),
            event("g"),
        ]
    )
    assert site.stored("video_id, event, clicked") == [
        ("a", "watch", None),
        ("b", "impression", False),
        ("c", "impression", None),
        ("d", "click", None),
        ("e", "impression", True),
        ("f", "served", None),
        (None, "search", None),
    ]
    assert [error.reason for error in report.errors] == ["video_id is missing", "event is missing"]
    assert report.notes == []


def test_when_imported_events_are_known(site):
    site.rows(
        [
            event("a", event="impression"),
            event("b", event="watch", watch_seconds=60),
            event("c", clicked=True, watch_seconds=60),
            event("d", clicked=True, watch_seconds=60, received_at=after(5)),
            event("e", event="watch", watch_seconds=1e30),
            event("f", clicked=False, received_at="2030-01-01"),
        ]
    )
    assert site.stored("received_at, _outcome_at", order="video_id") == [
        (T, None),
        (after(60), None),
        (T, after(60)),
        (after(5), after(5)),
        (site.now, None),
        (site.now, site.now),
    ]


def test_what_a_running_service_did_not_know_is_received_at_commit(site):
    metadata.set_fact(site.workspace.database, "first_request_at", str(clock.to_micros(after(30))))
    site.rows(
        [
            event("a", clicked=True, watch_seconds=30),
            event("b", clicked=True, watch_seconds=31),
            event("c", clicked=True, timestamp=after(31)),
        ]
    )
    assert site.stored("received_at, _outcome_at", order="video_id") == [
        (T, after(30)),
        (T, site.now),
        (site.now, site.now),
    ]


def test_live_events_are_received_at_commit_and_each_is_read_alone(site):
    site.rows([event("a", clicked=True, received_at=T), event("b", received_at="soon")], live=True)
    assert site.stored("event, received_at, _outcome_at") == [
        ("impression", site.now, site.now),
        ("watch", site.now, None),
    ]


def test_an_event_over_five_minutes_ahead_is_rejected(site):
    limit = site.now + timedelta(minutes=5)
    moments = [limit, limit + timedelta(microseconds=1), datetime(2026, 1, 1)]
    report = site.rows([event(timestamp=moment) for moment in moments], live=True)
    assert site.stored("timestamp, received_at") == [(limit, site.now)]
    assert str(report.errors[1]) == "Row 2: timestamp is over five minutes in the future: 2026-01-01 00:00:00 UTC"


def test_a_batch_posted_twice_and_met_in_an_export_counts_once(site):
    batch = [event("a", watch_seconds=3), event("b", event_id=7)]
    assert site.counts(site.rows(batch, live=True)) == (2, 0, 0)
    assert site.counts(site.rows(batch, live=True)) == (0, 2, 0)
    site.workspace.log.tidy()
    report = site.files(site.workspace.data / "log" / "events")
    assert (site.counts(report), report.position, site.workspace.log.head()) == ((0, 2, 0), None, 1)


def test_of_identical_rows_the_earliest_received_is_kept(site):
    report = site.rows([event(received_at=after(seconds)) for seconds in (9, 2, 5)])
    assert (site.counts(report), site.stored("received_at")) == ((1, 2, 0), [after(2)])


def test_a_known_event_id_with_other_content_is_rejected(site):
    first = site.rows([event("a", event_id="e"), event("b", event_id="e"), event("a", event_id="e")])
    moved = event("a", event_id="e", timestamp=after(-999))
    second = site.rows([moved, moved, event("a", event_id="f")])
    assert (site.counts(first), site.counts(second)) == ((1, 1, 1), (1, 0, 2))
    assert "event_id is already used" in second.errors[0].reason


def test_identities_are_fixed_hashes_of_an_unambiguous_text(site):
    site.rows([event("1", user_id="11"), event("11", user_id="1"), event("x", event_id="e")])
    texts = [
        "event:5:watchtimestamp:16:1709510400000000user_id:2:11video_id:1:1",
        "event:5:watchtimestamp:16:1709510400000000user_id:1:1video_id:2:11",
        "e",
    ]
    assert site.stored("_identity, _content IS NULL", order="video_id") == [
        (UUID(hashlib.md5(text.encode()).hexdigest()), text != "e") for text in texts
    ]


def test_simultaneous_imports_of_one_batch_store_it_once(site):
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda _: site.rows([event()], live=True), range(4)))
    assert sorted(report.accepted for report in reports) == [0, 0, 0, 1]


def test_a_dry_run_reports_and_writes_nothing(site):
    path = site.write("log.csv", "user_id,video_id,timestamp\nu,v,2024-03-04\nu,v,2024-03-04\nu,v,never\n")
    report = import_files(site.workspace, "events", [path], dry_run=True)
    assert (site.counts(report), report.position, report.rejects) == ((1, 1, 1), None, None)
    assert site.workspace.log.head() == 0
    assert not (site.workspace.root / "rejected").exists()
