import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import HOUR, T, event
from traces import traces

from nextwatch.store import census, clock, duck, erasure
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features import columns, registry
from nextwatch.store.features.aggregations import Count, FileValue, Last, Sum
from nextwatch.store.features.definitions import Definitions, Key, StoredView, ViewFile
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import ImportOptions, import_files, import_rows, undo_import
from nextwatch.store.online import forgetting, owners
from nextwatch.store.online.cells import ViewCells
from nextwatch.store.workspace import Workspace

ANN, BOB = "ann-4f1c", "bob-77e2"
SECRETS = [ANN, "zyzzyva", "annsville", "ann@example", "ann-request", "ann-event", "ann-playback"]
PUBLIC = ["video_watches", "video_watch_seconds_30d", "channel_watches_7d", "video_impressions_30d"]
OWN = ["watched_ids", "search_tokens", "region", "times_watched"]

embedded_only = pytest.mark.parametrize("workspace", ["embedded"], indirect=True)


@pytest.fixture(autouse=True)
def now():
    moment = [clock.to_micros(T + 12 * HOUR)]

    def tick():
        moment[0] += 1
        return moment[0]

    with clock.replaced(tick):
        yield moment


def both(workspace, features, user=ANN):
    """The features of video v, once the two paths agree on them."""
    store = FeatureStore(workspace)

    def look_up(snapshot):
        rows = request_time(snapshot) | {"user_id": Texts.of([user]), "video_id": Texts.of(["v"])}
        plan = store.plan(snapshot.definitions, features)
        paths = plan.run(rows, snapshot, Fit()), store.join(plan, rows, Fit())
        return [[columns.to_list(column, 1)[0] for column in values.values()] for values in paths]

    online, offline = store.online.read(look_up)
    assert online == offline
    return online


def report(user, seconds, **more):
    return event("watch", T, user, watch_seconds=seconds, playback_id="ann-playback" if user == ANN else "p", **more)


@pytest.fixture
def busy(workspace, tmp_path):
    """Ann is in an import, an undone one, compacted and replaced files, the inbox, the index and rejected/."""
    import_rows(workspace, "videos", [{"video_id": "v", "channel_id": "c"}])
    import_rows(workspace, "users", [{"user_id": ANN, "region": "annsville"}, {"user_id": BOB, "region": "north"}])
    undo_import(workspace, import_rows(workspace, "events", [event("like", T, ANN)]).position)
    (tmp_path / "log.csv").write_text(
        "who,video_id,timestamp,event,query,email\n"
        f"{ANN},v,2024-03-04,impression,,ann@example\n{ANN},,2024-03-04,search,zyzzyva cats,\n"
        f"{BOB},,2024-03-04,search,cats,\n{BOB},v,2024-03-04,impression,,bob@example\n"
        f"{ANN},v,never,search,zyzzyva,\n{ANN},zyzzyva\n{BOB},v,never,click,,\n"
    )
    import_files(workspace, "events", tmp_path / "log.csv", ImportOptions(mapping=("user_id=who",)))
    workspace.online.materialize()
    for row in report(ANN, 10, request_id="ann-request"), report(BOB, 5), report(ANN, 20, event_id="ann-event"):
        workspace.log.compactor.run()
        import_rows(workspace, "events", [row], live=True)
    return workspace


@pytest.mark.parametrize("most_bytes", [owners._MOST_BYTES, 0], ids=["whole", "in buckets"])
def test_nothing_of_the_user_is_left_and_counts_stand(busy, monkeypatch, most_bytes):
    monkeypatch.setattr(owners, "_MOST_BYTES", most_bytes)
    busy.online.materialize(rebuild=True)
    server = Workspace(busy.root)
    assert both(server, OWN) == [["v"], ["zyzzyva", "cats"], "annsville", 1]
    assert both(server, PUBLIC) == [2, 25, 2, 2]
    assert traces(busy, SECRETS).keys() == set(SECRETS)

    assert erasure.erase(busy, [ANN]) == erasure.Erased(users=1, events=4, profile_rows=1, rejected_rows=2)

    assert traces(busy, SECRETS) == {}
    assert traces(busy, [BOB, "bob@example"]).keys() == {BOB, "bob@example"}
    assert len(next(busy.rejected.iterdir()).read_text().splitlines()) == 2
    assert (census.user_ids(busy), census.count(busy)["events"]) == ([BOB], 7)
    for _ in range(2):
        assert both(server, OWN) == [[], [], None, 0]
        assert both(server, OWN, BOB) == [["v"], ["cats"], "north", 1]
        assert both(server, PUBLIC) == [2, 25, 2, 2]
        busy.online.materialize(rebuild=True)


def test_a_server_keeps_its_videos_and_neither_brings_back_nor_confuses_a_forgotten_word(busy, monkeypatch):
    server = Workspace(busy.root)
    both(server, PUBLIC + OWN)
    erasure.erase(busy, [ANN])
    with monkeypatch.context() as patch:
        fold = ViewCells.fold
        patch.setattr(
            ViewCells, "fold", lambda view, *rest: pytest.fail("cold") if view.is_shared else fold(view, *rest)
        )
        both(server, PUBLIC)
    import_rows(server, "events", [event("search", T + HOUR, BOB, None, query="dogs")], live=True)
    assert traces(busy, SECRETS) == {}
    import_rows(server, "events", [event("search", T + 2 * HOUR, BOB, None, query="zyzzyva")], live=True)
    for workspace in server, busy, Workspace(busy.root):
        assert both(workspace, ["search_tokens"], BOB) == [["cats", "dogs", "zyzzyva"]]


@pytest.mark.parametrize("meanwhile", ["a write", "a rebuild", "a view goes"])
def test_others_go_on_while_the_online_store_is_scrubbed(busy, monkeypatch, meanwhile):
    """After the search for unused words, Bob uses one of Ann's. After the copy of the store, he watches again."""
    other, rows = Workspace(busy.root), [report(BOB, 9), event("search", T + HOUR, BOB, None, query="zyzzyva")]

    def interrupt():
        assert not busy.lock.is_locked
        import_rows(other, "events", [rows.pop()], live=True)
        if meanwhile == "a rebuild" and not rows:
            other.online.materialize(rebuild=True)
        elif meanwhile == "a view goes" and not rows:
            views = [view for view in registry.current(other.database).views if view.name != "video_vectors"]
            registry.write(other.database, b"", Definitions(views=tuple(views)))
            other.online.keep_up()

    def searching(*arguments):
        unused = search(*arguments)
        interrupt()
        return unused

    @contextmanager
    def copying():
        with copy() as finish:
            interrupt()
            yield finish

    search, copy, build = forgetting.Unused, busy.online._kv.scrubbing, busy.online.head().build
    monkeypatch.setattr(forgetting, "Unused", searching)
    monkeypatch.setattr(busy.online._kv, "scrubbing", copying)
    erasure.erase(busy, [ANN])

    assert (busy.online.head().build == build) == (meanwhile == "a write")
    assert traces(busy, SECRETS).keys() == {"zyzzyva"}
    for workspace in other, Workspace(busy.root):
        assert both(workspace, ["search_tokens", "video_watch_seconds_30d"], BOB) == [["cats", "zyzzyva"], 29]


@pytest.mark.parametrize("workspace", ["servers"], indirect=True)
def test_redis_coming_back_as_it_was_in_the_middle_of_an_erasure_brings_no_word_back(busy, redis_server, monkeypatch):
    search = forgetting.Unused
    monkeypatch.setattr(forgetting, "Unused", lambda *arguments: redis_server.client.save() and search(*arguments))
    erasure.erase(busy, [ANN])
    redis_server.kill(), redis_server.start()
    assert both(busy, PUBLIC + OWN) == [2, 25, 2, 2, [], [], None, 0]
    assert traces(busy, SECRETS) == {}


@embedded_only
def test_the_past_stays_out_and_what_follows_is_a_new_users(busy, tmp_path, now):
    ahead = event("watch", clock.to_datetime(now[0]) + timedelta(minutes=1), ANN, watch_seconds=4)
    import_rows(busy, "events", [ahead], live=True)
    erasure.erase(busy, [ANN])

    again = import_files(busy, "events", tmp_path / "log.csv", ImportOptions(mapping=("user_id=who",)))
    assert (again.accepted, again.duplicates, again.rejected) == (0, 6, 1) and "erased users" in again.notes[-1]
    retried = import_rows(busy, "events", [report(ANN, 10), report(BOB, 6), ahead, {"user_id": ANN}], live=True)
    assert (retried.accepted, retried.duplicate_rows, retried.rejected) == (1, [0, 2], 1)
    assert import_rows(busy, "users", [{"user_id": ANN, "region": "annsville"}]).duplicates == 1
    assert traces(busy, SECRETS) == {}

    same_second = event("watch", clock.to_datetime(now[0]).replace(microsecond=0), ANN, watch_seconds=9)
    import_rows(busy, "events", [same_second], live=True)
    import_rows(busy, "users", [{"user_id": ANN, "region": "south"}], live=True)
    assert both(busy, [*OWN, "video_watches"]) == [["v"], [], "south", 1, 4]


@embedded_only
def test_erased_users_playbacks_do_not_merge_with_each_other_and_identities_do_not_give_them_away(workspace):
    def identities():
        with duck.connect() as db:
            return set(db.execute(f"SELECT _identity FROM {workspace.log.scan(db, 'events', 9)}").fetchall())

    import_rows(workspace, "events", [report(user, seconds) for user in "ab" for seconds in (5, 10)])
    before = identities()
    erasure.erase(workspace, ["a", "b"])
    assert both(workspace, ["video_watches", "video_watch_seconds_30d"]) == [2, 20]
    assert len(identities() - before) == 4


@embedded_only
def test_views_of_ones_own(workspace):
    def by(name, key, **features):
        return StoredView(name=name, table="events", keys=(Key(name=key),), features=features)

    scores = {"score": FileValue("file.score")}
    file = ViewFile(path="../../scores.parquet", timestamp="day")
    views = (
        by("counts", "video_id", stars=Sum("stars"), on_tv=Count(where={"device": "tv"})),
        by("texts", "video_id", viewers=Last("user_id"), comments=Last("comment")),
        StoredView(name="scores", table="files", keys=(Key(name="user_id"),), features=scores, file=file),
    )
    registry.write(workspace.database, b"", Definitions(views=views))
    pq.write_table(
        pa.table({"user_id": [ANN, BOB], "day": [T, T], "score": [1, 2]}), workspace.feature_repo / file.path
    )
    rows = [event("watch", T, ANN, stars=3, device="tv", comment="zyzzyva"), event("watch", T + HOUR, BOB, stars=4)]
    import_rows(workspace, "events", rows)
    FeatureStore(workspace).materialize()
    features = ["stars", "on_tv", "viewers", "comments", "score"]
    assert both(workspace, features) == [7, 1, [ANN, BOB], ["zyzzyva"], 1]

    assert erasure.erase(workspace, [ANN]).view_rows == 1
    FeatureStore(workspace).materialize()
    assert (both(workspace, features), traces(workspace, SECRETS)) == ([7, 1, [BOB], [], None], {})


@embedded_only
def test_a_short_id_takes_only_its_own_rejected_rows(workspace):
    rows = [{"user_id": user, "video_id": 7, "timestamp": "never"} for user in (7, 17, "007")]
    rejects = import_rows(workspace, "events", [*rows, event("watch", T)]).rejects
    assert erasure.erase(workspace, [7]).rejected_rows == 1
    assert len(rejects.read_text().splitlines()) == 3


@pytest.mark.parametrize("user_ids", [[], "ann", [" "], ["x" * 257]])
def test_what_is_not_a_list_of_ids_is_refused(tmp_path, user_ids):
    with pytest.raises(NextwatchError):
        erasure.erase(Workspace.create(tmp_path), user_ids)


KILLED = """
import os, pathlib, sys
from nextwatch.store import erasure
from nextwatch.store.workspace import Workspace

def dying(move):
    def moved(source, target):
        move(source, target)
        if sys.argv[3] in str(target):
            os.kill(os.getpid(), 9)
    return moved

workspace = Workspace(sys.argv[1])
pathlib.Path.replace, pathlib.Path.rename = dying(pathlib.Path.replace), dying(pathlib.Path.rename)
erasure.erase(workspace, [sys.argv[2]])
"""


@embedded_only
@pytest.mark.parametrize("after_writing", ["/log/users/", "/online/old"])
def test_the_next_process_finishes_an_erasure_that_was_killed(busy, after_writing):
    assert subprocess.run([sys.executable, "-c", KILLED, busy.root, ANN, after_writing]).returncode == -9
    assert ANN in traces(busy, [ANN])
    assert both(busy, PUBLIC) == [2, 25, 2, 2]
    Workspace(busy.root)
    assert (traces(busy, SECRETS), both(busy, PUBLIC + OWN)) == ({}, [2, 25, 2, 2, [], [], None, 0])
