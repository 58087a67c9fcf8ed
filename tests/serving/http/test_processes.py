"""`nextwatch serve` itself: its processes, signals, addresses and log."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice

import httpx
import pytest
from calls import bearer, scrape, watch
from servers import free_port, is_listening, program, wait_until
from typer.testing import CliRunner

from nextwatch.cli.main import app as cli
from nextwatch.serving import audit
from nextwatch.serving.http import serve
from nextwatch.store import census, clock, duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.workspace import Workspace

# A new connection for every call, so that any worker may get it.
CLOSE = {"connection": "close"}


def serve_command(workspace, port, *more):
    return ["-m", "nextwatch.cli", "-C", workspace.root, "serve", "--port", port, *more]


def keys(workspace, *arguments):
    result = CliRunner().invoke(cli, ["-C", str(workspace.root), "keys", *arguments, "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


@contextmanager
def running(command, port, log=None):
    command = [sys.executable, *map(str, command)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log, start_new_session=True)
    try:
        wait_until(lambda: is_listening(port) or process.poll() is not None)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
            yield process, client
    finally:
        process.terminate()
        process.wait()


def test_no_acknowledged_event_is_lost_or_doubled_when_the_server_is_killed(workspace):
    port, acknowledged, enough = free_port(), [], threading.Event()
    batches = [[watch(f"u{batch}", f"v{row}") for row in range(5)] for batch in range(60)]

    def post(client, batch):
        with suppress(httpx.TransportError):
            client.post("/v1/events", json=batch).raise_for_status()
            acknowledged.append(batch[0]["user_id"])
            if len(acknowledged) >= 12:
                enough.set()

    with running(serve_command(workspace, port), port) as (process, client), ThreadPoolExecutor(4) as pool:
        posts = [pool.submit(post, client, batch) for batch in batches]
        assert enough.wait(60)
        os.killpg(process.pid, signal.SIGKILL)
    assert [future.result() for future in posts] and len(acknowledged) < len(batches)
    assert set(acknowledged) <= set(census.user_ids(workspace))

    with running(serve_command(workspace, port), port) as (process, client), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda batch: client.post("/v1/events", json=batch).raise_for_status(), batches))
        wait_until(lambda: client.get("/readyz").json()["online_position"] == workspace.log.head())
        # No orphan keeps the port.
        process.kill()
        wait_until(lambda: not is_listening(port))
    with duck.connect() as db:
        rows = workspace.log.scan(db, "events", workspace.log.head())
        assert duck.row(db, f"SELECT count(*), count(DISTINCT (user_id, video_id)) FROM {rows}") == (300, 300)


def test_workers_share_keys_and_metrics_are_replaced_and_drain_when_stopped(trained, tmp_path):
    port, log, user = free_port(), tmp_path / "log", "private-user"
    (trained.root / "nextwatch.toml").write_text("[serve]\ndeadline_ms = 20000\n[serve.http]\naccess_log = true\n")
    admin, spare = keys(trained, "create", "--role", "admin"), keys(trained, "create", "--name", "spare")

    def lines():
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]]

    def children(role):
        return [line["child"] for line in lines() if line.get("role") == role and line["level"] == "info"]

    def ask(key=admin):
        return client.post("/v1/recommend", json={"user_id": user}, headers=bearer(key["key"])).status_code

    with log.open("w") as file, running(serve_command(trained, port, "--workers", 2), port, file) as (process, client):
        client.headers = bearer(admin["key"]) | CLOSE
        wait_until(lambda: client.delete(f"/v1/users/{user}-2").status_code == 200 and scrape(client)["workers"] == 2)
        first, second = children("worker")
        for paused in (first, second):
            os.kill(paused, signal.SIGSTOP)
            assert [ask(spare) for _ in range(3)] == [200] * 3
            os.kill(paused, signal.SIGCONT)
        keys(trained, "revoke", spare["id"])
        assert [ask(spare) for _ in range(4)] == [401] * 4
        assert [bool(key["revoked_at"]) for key in keys(trained, "list")["keys"]] == [False, True]
        wait_until(lambda: scrape(client)["feature_log_written_total"] == 6)
        assert scrape(client)["stage_seconds_count ranker"] == 6

        for child in (first, *children("writer")):
            os.kill(child, signal.SIGKILL)
        wait_until(lambda: len(children("worker")) == 3 and scrape(client)["workers"] == 2)
        assert scrape(client)["http_requests_total /v1/recommend 200"] == 6
        assert client.post("/v1/events", json=[watch(user, "v1")]).json()["accepted"] == 1
        assert [ask() for _ in range(4)] == [200] * 4

        body = json.dumps([watch(user, "v2")]).encode()
        head = f"POST /v1/events HTTP/1.1\nContent-Type: application/json\nAuthorization: Bearer {admin['key']}\n"
        head += f"Expect: 100-continue\nContent-Length: {len(body)}\n\n"
        with socket.create_connection(("127.0.0.1", port), timeout=60) as in_flight:
            in_flight.sendall(head.replace("\n", "\r\n").encode())
            assert b"100 Continue" in in_flight.recv(100)
            os.killpg(process.pid, signal.SIGTERM)
            wait_until(lambda: not is_listening(port))
            in_flight.sendall(body)
            assert b'"accepted":1' in in_flight.makefile("rb").read()
        assert process.wait(60) == 0
    report = audit(trained)
    assert (report.requests, report.mismatches) == (10, 0)
    assert {"/v1/users/{id}", "/v1/recommend"} <= {line.get("endpoint") for line in lines()}
    assert not any(secret in log.read_text() for secret in (user, admin["key"][16:], spare["key"][16:]))


def test_a_port_in_use_or_a_wrong_setting_stops_it_at_once(workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        with pytest.raises(NextwatchError, match=r"already in use.*--port"):
            serve(workspace, taken.getsockname()[1])
        (workspace.root / "nextwatch.toml").write_text("[serve.http]\nmax_read = 1")
        with pytest.raises(NextwatchError, match=r"serve\.http\.max_read"):
            serve(workspace, taken.getsockname()[1])


def test_it_will_not_listen_beyond_loopback_without_a_key(workspace):
    """In a network namespace of its own, so that nothing is exposed if this fails."""
    alone = [program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*alone, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces are not allowed here")
    keys(workspace, "revoke", keys(workspace, "create")["id"])
    command = [*alone, sys.executable, *map(str, serve_command(workspace, 8000, "--host", "0.0.0.0"))]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "nextwatch keys create" in result.stderr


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


def test_two_servers_share_one_redis_and_one_postgresql(trained_folder, use_servers, regular, tmp_path):
    use_servers(folder := shutil.copytree(trained_folder, tmp_path / "workspace"))
    with (folder / "nextwatch.toml").open("a") as file:
        file.write("online_timeout_seconds = 60\nwrite_timeout_seconds = 60\n")
        file.write("[serve]\ndeadline_ms = 60000\n[serve.http]\nread_seconds = 60\n")
    workspace, asked = Workspace(folder), []
    models, before = ModelRegistry(workspace), census.count(workspace)["events"]

    def ask(client, call="recommend", **more):
        asked.append(call)
        return client.post(f"/v1/{call}", json={"user_id": regular} | more).raise_for_status().json()

    def post(client, table, rows):
        return client.post(f"/v1/{table}", json=rows).raise_for_status().json()

    def watches_of(client, video):
        (item,) = ask(client, "rank", video_ids=[video], explain=True)["items"]
        return item["features"]["video_activity:video_watches"]

    with ExitStack() as stack:
        stack.callback(workspace.database.dispose)
        (first, one), (_, other) = (
            stack.enter_context(running(serve_command(workspace, port), port)) for port in islice(iter(free_port, 0), 2)
        )
        wait_until(lambda: all(client.get("/readyz").is_success for client in (one, other)), 300)

        for writer, reader in (one, other), (other, one):
            top = ask(reader, k=1)["items"][0]["video_id"]
            count = watches_of(reader, top)
            post(writer, "events", [watch(regular, top)])
            assert watches_of(reader, top) == count + 1
            assert top not in [item["video_id"] for item in ask(reader, k=50)["items"]]

        post(one, "videos", [{"video_id": "new", "language": "xx"}])
        assert [item["video_id"] for item in ask(other, filters={"language": "xx"})["items"]] == ["new"]

        # Each batch goes to both at once, as a client's retry might.
        batches = [[watch(f"crowd{batch}-{row}", "new") for row in range(5)] for batch in range(4)]
        with ThreadPoolExecutor(4) as pool:
            sent = [pool.submit(post, client, "events", batch) for batch in batches for client in (one, other)]
        assert sum(answer.result()["accepted"] for answer in sent) == 20
        assert watches_of(one, "new") == watches_of(other, "new") == 20
        assert one.delete("/v1/users/crowd0-0").is_success
        assert post(other, "events", batches[0][:1])["accepted"] == 0

        models.promote(promoted := models.register(models.load()).id)
        wait_until(lambda: all(ask(client)["model"] == promoted for client in (one, other)), 300)

        first.terminate()
        first.wait()
        post(other, "events", [watch("late", "new")])
        assert watches_of(other, "new") == 21

    report = audit(workspace)
    assert (report.requests, report.mismatches, report.with_defaults) == (len(asked), 0, 0)
    assert census.count(workspace)["events"] == before + 23
