"""Bodies that are too large or slow, overload, and parts that are stuck or down."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress

import pytest
from calls import JSON, scrape, watch
from servers import RedisServer, wait_until

from nextwatch.serving import Recommender
from nextwatch.serving.http.settings import MIB
from nextwatch.store.log import Log
from nextwatch.store.online.state import OnlineState
from nextwatch.store.workspace import Workspace

ASK = {"user_id": "u1", "k": 3}


def connect(client, sent=b""):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=30)
    connection.sendall(sent)
    return connection


def head(length, more=""):
    lines = f"POST /v1/events HTTP/1.1\nHost: localhost\nContent-Type: application/json\nContent-Length: {length}\n"
    return f"{lines}{more}\n".replace("\n", "\r\n").encode()


def problems(client):
    return client.get("/readyz").json()["problems"]


def test_a_body_that_it_should_not_take_is_refused_with_the_reason(client):
    for status, path, body in [
        (413, "events", b" " * (16 * MIB + 1)),
        (413, "events", (b" " * MIB for _ in range(17))),
        (413, "rank", b" " * (4 * MIB + 1)),
        (422, "events", b'{"user_id": "u"}'),
        (422, "events", b"[{"),
        (422, "events", b""),
        (422, "events", b"[" * 17 + b"]" * 17),
        (422, "events", b"[" * 100_000),
        (422, "events", b"[%s]" % (b"9" * 5000)),
        (400, "events", b"[%s{}]" % (b"{}," * 10_000)),
        (422, "rank", b'{"user_id": 1, "video_ids": [%s1]}' % (b"1," * 10_000)),
    ]:
        answer = client.post(f"/v1/{path}", content=body, headers=JSON)
        assert answer.status_code == status and answer.json()["error"]
    assert client.post("/v1/events", content="[]", headers={"content-type": "text/plain"}).status_code == 415
    chunks = iter([b'[{"video_id"', b': "v"}]'])
    assert client.post("/v1/videos", content=chunks, headers=JSON).json()["accepted"] == 1


def test_a_slow_or_endless_request_is_cut_off(serving, workspace):
    with serving(workspace, body_seconds=0.2, idle_seconds=1) as client:
        silent, half, slow = connect(client), connect(client, b"GET /healthz HT"), connect(client, head(9) + b"[")
        endless = connect(client, b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 70_000)
        with silent, half, slow, endless:
            assert endless.recv(12) == b"HTTP/1.1 400"
            assert slow.recv(12) == b"HTTP/1.1 408"
            for connection in (silent, half):
                with suppress(ConnectionResetError):
                    assert connection.recv(1) == b""


def test_bodies_in_flight_are_bounded_and_their_room_comes_back(serving, workspace):
    with serving(workspace, max_body_mib=16) as client:
        with connect(client, head(16 * MIB, "Expect: 100-continue\n")) as large:
            assert large.recv(12) == b"HTTP/1.1 100"
            assert client.post("/v1/events", json=[]).status_code == 429
            assert client.post("/v1/rank", json={}).status_code == 422
        wait_until(lambda: client.post("/v1/events", json=[]).status_code == 200)


def test_writes_and_erasures_that_wait_are_bounded_and_hold_up_no_read(serving, trained):
    with serving(trained, max_writes=2, max_erasures=1) as client, ThreadPoolExecutor(5) as pool:
        client.post("/v1/recommend", json=ASK).raise_for_status()
        with trained.lock:
            writes = [pool.submit(client.post, "/v1/events", json=[watch("u", f"v{n}")]) for n in range(3)]
            erasures = [pool.submit(client.delete, "/v1/users/nobody") for _ in range(2)]
            for calls in (writes, erasures):
                refused = next(as_completed(calls)).result()
                assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
            assert client.post("/v1/recommend", json=ASK).json()["degraded"] == []
            assert scrape(client)["http_requests_total /v1/events 429"] == 1
        assert sorted(call.result().status_code for call in writes + erasures) == [200, 200, 200, 429, 429]


def test_reads_that_are_stuck_time_out_and_hold_up_nothing_else(serving, trained, monkeypatch):
    release, calls = threading.Event(), []
    with serving(trained, max_reads=3, read_seconds=2, threads=1) as client, ThreadPoolExecutor(4) as pool:
        with monkeypatch.context() as patch:
            patch.setattr(Recommender, "_answer", lambda *_: (calls.append(1), release.wait(), 1 / 0))
            reads = [pool.submit(client.post, "/v1/recommend", json=ASK) for _ in range(4)]
            assert next(as_completed(reads)).result().status_code == 429
            assert client.get("/healthz").status_code == 200 and scrape(client)["workers"] == 1
            assert client.post("/v1/events", json=[watch("u", "v")]).json()["accepted"] == 1
            assert sorted(read.result().status_code for read in reads) == [429, 503, 503, 503]
            release.set()
            failed = client.post("/v1/recommend", json=ASK)
            assert failed.status_code == 500 and "log" in failed.json()["error"]
        # Those that were given up on while they waited were never run.
        assert len(calls) == 2 and client.post("/v1/recommend", json=ASK).status_code == 200


@pytest.mark.parametrize(("problem", "owner"), [("online_store", OnlineState), ("event_log", Log)])
def test_a_stuck_store_is_reported_without_waiting_for_it(serving, trained, monkeypatch, problem, owner):
    release = threading.Event()
    with serving(trained) as client:
        with monkeypatch.context() as patch:
            patch.setattr(owner, "head", lambda _: (release.wait(), 1 / 0))
            ready = client.get("/readyz")
            assert (ready.status_code, ready.json()["status"]) == (200, "degraded")
            assert problem in ready.json()["problems"] and scrape(client)[f"problem {problem}"] == 1
        release.set()
        wait_until(lambda: problems(client) == [])


def test_it_starts_without_redis_and_recovers_with_it(serving, trained):
    with closing(RedisServer()) as redis:
        redis.kill()
        (trained.root / "nextwatch.toml").write_text(f'[store]\nonline = "{redis.url}"\n')
        with serving(Workspace(trained.root)) as client:
            answer = client.post("/v1/recommend", json=ASK).json()
            assert len(answer["items"]) == 3 and "online_store" in answer["degraded"]
            assert client.get("/readyz").status_code == 200 and "online_store" in problems(client)
            assert scrape(client)["fallbacks_total online_store"] == 1
            assert client.post("/v1/events", json=[watch("u", "v")]).status_code == 503
            redis.start()
            wait_until(lambda: client.post("/v1/recommend", json=ASK).json()["degraded"] == [])
            wait_until(lambda: problems(client) == [])


def test_a_server_whose_model_is_damaged_is_unready_until_it_is_mended(serving, trained):
    files = {path: path.read_bytes() for path in (trained.data / "models").rglob("*.onnx")}
    for path, whole in files.items():
        path.write_bytes(whole[:100])
    with serving(trained) as client:
        wait_until(lambda: "model_not_loaded" in problems(client))
        assert [client.get("/readyz").status_code, client.post("/v1/recommend", json=ASK).status_code] == [503, 503]
        for path, whole in files.items():
            path.write_bytes(whole)
        wait_until(lambda: client.get("/readyz").json()["status"] == "ok")
