import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest
from fastapi.testclient import TestClient
from servers import free_port, is_listening, wait_until

from nextwatch.serving import audit
from nextwatch.serving.http import create_app
from nextwatch.store import census, clock, duck
from nextwatch.training import train


def client_of(workspace):
    return TestClient(create_app(workspace), base_url="http://localhost")


@pytest.fixture
def client(workspace):
    with client_of(workspace) as client:
        yield client


def watch(user, video, **more):
    return {"user_id": user, "video_id": video, "timestamp": clock.now(), "watch_seconds": 30} | more


def test_counts_add_up_errors_are_by_row_and_a_retry_counts_once(client, workspace):
    rows = [
        watch(42, "a"),
        watch("u", "a", timestamp=clock.now() + 365 * clock.DAY),
        "text",
        watch("42", "b"),
        watch({"a": 1}, "c"),
    ]
    first, retry = (client.post("/v1/events", json=rows).json() for _ in range(2))
    assert [(a["accepted"], a["duplicates"], a["rejected"]) for a in (first, retry)] == [(2, 0, 3), (0, 2, 3)]
    assert [error["row"] for error in first["errors"]] == [1, 2, 4]
    assert "in the future" in first["errors"][0]["reason"]
    assert census.user_ids(workspace) == ["42"]


def test_what_is_posted_shows_in_the_very_next_request(trained):
    with client_of(trained) as client:
        best = client.post("/v1/recommend", json={"user_id": "new", "k": 1}).json()["items"][0]["video_id"]
        client.post("/v1/events", json=[watch("new", best)])
        client.post("/v1/videos", json=[{"video_id": "fresh", "duration_seconds": 77}])
        client.post("/v1/users", json=[{"user_id": "new", "age": 33}])
        again = client.post("/v1/recommend", json={"user_id": "new", "k": 1000}).json()
        asked = {"user_id": "new", "video_ids": ["fresh"], "explain": True, "surface": "related"}
        features = client.post("/v1/rank", json=asked).json()["items"][0]["features"]
    assert best not in [item["video_id"] for item in again["items"]]
    refs = ["user_history:watched_ids", "video_attributes:duration_seconds", "user_profile:age", "request:surface"]
    assert [features[ref] for ref in refs] == [[best], 77, 33, "related"]
    report = audit(trained)
    assert (report.requests, report.mismatches) == (3, 0)


def test_a_running_server_takes_up_the_first_model_and_then_a_promoted_one(imported):
    with client_of(imported) as client:
        waiting = client.post("/v1/recommend", json={"user_id": "u1"})
        assert waiting.status_code == 503 and "nextwatch train" in waiting.json()["error"]
        for _ in range(2):
            model = train(imported, {"retriever.name": "popular", "ranker.name": "none"}, promote=True).id
            wait_until(lambda: client.post("/v1/recommend", json={"user_id": "u1"}).json()["model"] == model)  # noqa: B023


@pytest.mark.parametrize(
    ("status", "request_"),
    [
        (403, {"json": [], "headers": {"origin": "https://example.com"}}),
        (403, {"json": [], "headers": {"host": "example.com"}}),
        (415, {"content": "[]", "headers": {"content-type": "text/plain"}}),
        (413, {"json": ["x" * 2**24]}),
        (422, {"json": {"user_id": "u"}}),
        (422, {"content": "[{", "headers": {"content-type": "application/json"}}),
        (400, {"json": [{}] * 10_001}),
    ],
)
def test_what_it_should_not_take_is_refused_with_the_reason(client, status, request_):
    answer = client.post("/v1/events", **request_)
    assert answer.status_code == status and answer.json()["error"]


@contextmanager
def running(command, port):
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    try:
        wait_until(lambda: is_listening(port) or process.poll() is not None)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
            yield process, client
    finally:
        process.terminate()
        process.wait()


def test_no_acknowledged_event_is_lost_or_doubled_when_the_server_is_killed(workspace):
    port, acknowledged, enough = free_port(), [], threading.Event()
    command = ["-m", "nextwatch.cli", "-C", workspace.root, "serve", "--port", port]
    batches = [[watch(f"u{batch}", f"v{row}") for row in range(5)] for batch in range(60)]

    def post(client, batch):
        with suppress(httpx.TransportError):
            client.post("/v1/events", json=batch).raise_for_status()
            acknowledged.append(batch[0]["user_id"])
            if len(acknowledged) >= 12:
                enough.set()

    with running(command, port) as (process, client), ThreadPoolExecutor(4) as pool:
        posts = [pool.submit(post, client, batch) for batch in batches]
        assert enough.wait(60)
        process.kill()
    assert [future.result() for future in posts] and len(acknowledged) < len(batches)
    assert set(acknowledged) <= set(census.user_ids(workspace))

    with running([*command, "--workers", 2], port) as (_, client), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda batch: client.post("/v1/events", json=batch).raise_for_status(), batches))
        assert client.get("/readyz").json() == dict.fromkeys(["log_position", "online_position"], workspace.log.head())
    with duck.connect() as db:
        rows = workspace.log.scan(db, "events", workspace.log.head())
        assert duck.row(db, f"SELECT count(*), count(DISTINCT (user_id, video_id)) FROM {rows}") == (300, 300)


def test_feasts_own_server_takes_pushes_and_answers_lookups(workspace):
    port = free_port()
    feast = ["-c", "from feast.cli.cli import cli; cli()", "-c", workspace.feature_repo, "serve", "--port", port]
    shown = {"user_id": ["u"], "video_id": ["v"], "event": ["impression"], "timestamp": [clock.now()]}
    with running(feast, port) as (_, client):
        client.post("/push", json={"push_source_name": "events", "df": shown}).raise_for_status()
        asked = {"feature_service": "ranking", "entities": {"user_id": ["u", "u"], "video_id": ["v", "w"]}}
        answer = client.post("/get-online-features", json=asked).raise_for_status().json()
    results = dict(zip(answer["metadata"]["feature_names"], answer["results"], strict=True))
    assert results["impression_count"]["values"] == [1, 0]
    assert results["seconds_since_channel_watch"]["values"] == [None, None]
