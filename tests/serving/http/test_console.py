"""The console's calls."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from calls import bearer, watch

from nextwatch.serving import Recommender, experiments
from nextwatch.serving.console import people
from nextwatch.serving.experiments import Arm
from nextwatch.serving.http.console import CONSOLE
from nextwatch.serving.http.keys import Keys
from nextwatch.store import clock, served
from nextwatch.store.ingest import import_rows


def ask(client, name, **body):
    return client.post(f"/console/api/{name}", json=body).raise_for_status().json()


def test_a_look_is_what_would_be_served_and_leaves_no_trace(serving, trained, regular, frozen_clock):
    experiment = experiments.start(trained, "test", [Arm(name="a"), Arm(name="b")])
    with serving(trained) as client:
        look = ask(client, "user", user_id=regular)
        assert ask(client, "user", user_id=regular, context={"surface": "related"})["items"] != look["items"]
    assert served.files(trained) == []
    assert [arm.users for arm in experiments.report(trained).arms] == [0, 0]

    with Recommender(trained) as recommender:
        answer = recommender.recommend(regular)
    assert look["arm"] == answer.arm == experiment.arm_of(regular).name
    assert [item["video_id"] for item in look["items"]] == [item.video_id for item in answer.items]
    reasons = look["reasons"]
    explained = np.exp(reasons["typical"] + np.sum(reasons["effects"], axis=1))
    assert explained == pytest.approx([item.score for item in answer.items], rel=1e-4)


def test_history_and_activity_count_as_features_do_and_forget_an_erased_user(serving, workspace):
    hour = clock.now() // clock.HOUR * clock.HOUR - clock.DAY
    import_rows(workspace, "videos", [{"video_id": "v", "title": "Otters"}])
    import_rows(workspace, "events", [watch("ann", "v", timestamp=hour, clicked=True, watch_seconds=5)])
    reports = [watch("ann", "w", timestamp=hour + clock.HOUR, playback_id="p", watch_seconds=n) for n in (10, 20)]
    import_rows(workspace, "events", reports)
    with serving(workspace) as client:
        history = ask(client, "history", user_id="ann")
        assert [(event["video_id"], event["watch_seconds"]) for event in history["events"]] == [("w", 20), ("v", 5)]
        assert [video["title"] for video in history["videos"]] == ["Otters"]
        assert ask(client, "activity", span="day")["steps"] == [
            {"step": 22, "impressions": 1, "clicks": 1, "watches": 1, "seconds": 5},
            {"step": 23, "impressions": 0, "clicks": 0, "watches": 1, "seconds": 20},
        ]
        assert [user["user_id"] for user in ask(client, "suggestions")] == ["ann"]
        client.delete("/v1/users/ann").raise_for_status()
        assert ask(client, "suggestions") == ask(client, "history", user_id="ann")["events"] == []


def test_every_call_needs_a_key_and_raw_events_an_admins(client, workspace):
    secrets = {role: Keys(workspace).create(role)[1] for role in ("read", "write", "admin")}

    def refused(status, headers):
        paths = (endpoint.path for endpoint in CONSOLE if endpoint.method == "POST")
        return {path.split("/")[-1] for path in paths if client.post(path, headers=headers).status_code == status}

    assert len(refused(401, {})) == len(CONSOLE) - 2
    assert refused(403, bearer(secrets["read"])) == refused(403, bearer(secrets["write"])) == {"history", "suggestions"}
    assert refused(403, bearer(secrets["admin"])) == set()
    assert "default-src 'none'" in client.get("/console").headers["content-security-policy"]
    assert client.get("/console/", follow_redirects=True).url.path == "/console"
    assert client.get("/console/..%2Fdesk.py").status_code == 404


def test_a_stuck_console_holds_up_no_request(serving, trained, regular, monkeypatch):
    began, release = threading.Event(), threading.Event()
    monkeypatch.setattr(people, "suggestions", lambda workspace: began.set() or release.wait(60))
    with serving(trained, threads=1, max_reads=1) as client, ThreadPoolExecutor(3) as pool:
        stuck = [pool.submit(ask, client, "suggestions") for _ in range(3)]
        began.wait(60)
        assert client.post("/v1/recommend", json={"user_id": regular}).status_code == 200
        assert ask(client, "server")["ready"]["status"] == "ok"
        assert not any(call.done() for call in stuck)
        release.set()
