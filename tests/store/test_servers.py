"""What is particular to Redis and PostgreSQL. The rest of the store's tests run on them too."""

import shutil
import signal

import pytest
from helpers import T, event

from nextwatch.serving import Recommender, audit
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace
from nextwatch.training import train


def watch(workspace, video):
    return import_rows(workspace, "events", [event("watch", T, video=video, event_id=video)], live=True)


def history(workspace, during=lambda: None):
    store = FeatureStore(workspace)

    def look_up(snapshot):
        during()
        plan, rows = store.plan(snapshot.definitions, ["watched_ids"]), {"user_id": Texts.of(["u"])}
        return plan.run(rows | request_time(snapshot), snapshot, Fit())["watched_ids"].decode()[0]

    return sorted(filter(None, store.online.read(look_up)))


def test_the_whole_loop(on_servers, site, redis_server):
    for table in ("videos", "users", "events"):
        import_rows(on_servers, table, getattr(site, table))
    train(on_servers, {"retriever.name": "popular", "ranker.max_rounds": 1})
    with Recommender(on_servers) as recommender:
        assert [len(recommender.recommend(f"u{n}", 5).items) for n in range(20)] == [5] * 20
    report = audit(on_servers)
    assert (report.requests, report.mismatches) == (20, 0)
    assert on_servers.database.dialect.name == "postgresql"
    assert max(map(redis_server.client.hlen, redis_server.client.keys())) > len(site.users)


def test_a_request_that_a_write_interrupts_starts_again(on_servers):
    watch(on_servers, "a")
    writes = ["b"]
    assert history(on_servers, lambda: writes and watch(Workspace(on_servers.root), writes.pop())) == ["a", "b"]


def test_redis_coming_back_with_an_older_state_loses_nothing(on_servers, redis_server):
    watch(on_servers, "a")
    assert history(on_servers) == ["a"]
    redis_server.client.save()
    watch(on_servers, "b"), watch(on_servers, "c")
    assert history(on_servers) == ["a", "b", "c"]
    redis_server.kill()
    try:
        with pytest.raises(Unavailable, match="Redis failed"):
            watch(on_servers, "d")
    finally:
        redis_server.start()
    assert history(on_servers) == ["a", "b", "c", "d"]
    assert watch(on_servers, "d").duplicates == 1


def test_an_emptied_redis_is_filled_again(on_servers, redis_server):
    watch(on_servers, "a")
    assert history(on_servers) == ["a"]
    redis_server.client.flushall()
    watch(on_servers, "b")
    assert history(on_servers) == ["a", "b"]


def test_a_crash_of_postgresql_loses_nothing(on_servers, postgres_server):
    watch(on_servers, "a")
    postgres_server.kill()
    try:
        with pytest.raises(Unavailable, match="metadata database failed"):
            watch(on_servers, "b")
    finally:
        postgres_server.start()
    assert (watch(on_servers, "b").accepted, history(on_servers)) == (1, ["a", "b"])


def test_copies_of_a_workspace_do_not_share_their_state_in_redis(applied, redis_server, tmp_path, monkeypatch):
    monkeypatch.setenv("NEXTWATCH_ONLINE_URL", redis_server.url)
    one, other = (Workspace(shutil.copytree(applied, tmp_path / name)) for name in "ab")
    assert history(one) == history(other) == []
    watch(one, "a"), watch(other, "b")
    assert (history(one), history(other)) == (["a"], ["b"])


def test_a_folder_and_a_database_that_do_not_belong_together_are_refused(
    on_servers, applied, postgres_server, tmp_path
):
    watch(on_servers, "a")
    stranger = shutil.copytree(applied, tmp_path / "stranger")
    shutil.copy(on_servers.root / "nextwatch.toml", stranger)
    (on_servers.root / "nextwatch.toml").write_text(f'[store]\ndatabase = "{postgres_server.new_database()}"\n')
    for folder in (stranger, on_servers.root):
        with pytest.raises(NextwatchError, match="not the one that"):
            Workspace(folder)


def test_a_workspace_moves_from_sqlite_with_all_that_it_has(trained, use_servers):
    watch(trained, "a")
    trained.database.dispose()
    use_servers(trained.root)
    moved = Workspace(trained.root)
    assert (moved.database.dialect.name, history(moved)) == ("postgresql", ["a"])
    with Recommender(moved) as recommender:
        assert recommender.recommend("u1").model == "m1"

    (trained.root / "nextwatch.toml").write_text("")
    with pytest.raises(NextwatchError, match="not the one that"):
        Workspace(trained.root)


@pytest.mark.parametrize("rebuilding", [False, True])
def test_an_update_is_refused_if_redis_goes_back_in_the_middle_of_it(redis_server, rebuilding):
    from nextwatch.store.online.head import HEAD_KEY
    from nextwatch.store.online.remote import Redis

    kv = Redis(redis_server.url, f"going-back-{rebuilding}", 1)
    for head in (b"first", b"second"):
        redis_server.client.save()
        with kv.writing() as writing:
            writing.put([(HEAD_KEY, head)])
    with pytest.raises(Unavailable, match="state was lost"), kv.writing() as writing:
        if rebuilding:
            writing.drop(b"")
            writing.put([(b"a", b"1")])
            redis_server.client.save()
        writing.put([(b"b", b"2")])
        redis_server.kill(), redis_server.start()
        writing.put([(HEAD_KEY, b"third")])
    with kv.reading() as reading:
        assert reading.get([HEAD_KEY]) != [b"third"]


def test_a_read_gives_up_on_a_redis_that_hangs(redis_server):
    from nextwatch.store.online.remote import Redis

    kv = Redis(redis_server.url, "hanging", 0.05)
    redis_server.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(Unavailable, match="Timeout"), kv.reading() as reading:
            reading.get([b"a"])
    finally:
        redis_server.process.send_signal(signal.SIGCONT)
