import json
import re
from urllib.parse import quote

import pytest
from calls import JSON, scrape, watch
from servers import wait_until

from nextwatch.serving import audit, experiments
from nextwatch.serving.experiments import Arm
from nextwatch.store import census, clock
from nextwatch.training import train

HOSTILE = ["<script>alert(1)</script>", "'; drop table commits; --", "a/b", "/", "..", "%2F?x=1#y", "a\0b", "视频 é"]


def ids(answer):
    return [item["video_id"] for item in answer.raise_for_status().json()["items"]]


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
    counts = scrape(client)
    assert [counts[f"rows_total {kind} events"] for kind in ("accepted", "duplicates", "rejected")] == [2, 2, 6]


def test_what_is_posted_shows_in_the_very_next_request(serving, trained):
    with serving(trained) as client:
        (best,) = ids(client.post("/v1/recommend", json={"user_id": "new", "k": 1}))
        client.post("/v1/events", json=[watch("new", best)])
        client.post("/v1/videos", json=[{"video_id": "fresh", "duration_seconds": 77}])
        client.post("/v1/users", json=[{"user_id": "new", "age": 33}])
        again = ids(client.post("/v1/recommend", json={"user_id": "new", "k": 1000}))
        asked = {"user_id": "new", "video_ids": ["fresh"], "explain": True, "surface": "related"}
        features = client.post("/v1/rank", json=asked).json()["items"][0]["features"]
    assert best not in again and "fresh" in again
    refs = ["user_history:watched_ids", "video_attributes:duration_seconds", "user_profile:age", "request:surface"]
    assert [features[ref] for ref in refs] == [[best], 77, 33, "related"]
    report = audit(trained)
    assert (report.requests, report.mismatches) == (3, 0)


def test_pages_filters_and_related_reach_the_scorer_and_the_metrics(serving, trained, site, regular):
    short = {row["video_id"] for row in site.videos.to_pylist() if row["duration_seconds"] < 300}
    asked = {"user_id": regular, "k": 5, "filters": {"duration_seconds": {"lt": 300}}}
    with serving(trained) as client:
        first = client.post("/v1/recommend", json=asked)
        pages = ids(first) + ids(client.post("/v1/recommend", json=asked | {"cursor": first.json()["cursor"]}))
        assert len(set(pages)) == 10 and set(pages) <= short
        for user in (None, regular):
            related = client.post("/v1/related", json={"video_id": pages[0], "k": 3, "user_id": user, "explain": True})
            assert len(set(ids(related)) - {pages[0]}) == 3 and related.json()["funnel"]
        assert "colour" in client.post("/v1/recommend", json=asked | {"filters": {"colour": "red"}}).json()["error"]

        wait_until(lambda: scrape(client)["feature_log_written_total"] == 4)
        assert "audit_mismatches" not in scrape(client)
        audit(trained)
        counts = scrape(client)
    assert [counts[f"http_requests_total /v1/recommend {status}"] for status in (200, 400)] == [2, 1]
    assert (counts["http_request_seconds_count /v1/related"], counts["stage_seconds_count start"]) == (2, 4)
    assert (counts["audit_requests"], counts["audit_mismatches"], counts["feature_log_buffered"]) == (4, 0, 0)
    assert counts["log_position"] == counts["online_position"] == trained.log.head()
    assert counts["model_info m1"] == 1 and 0 < counts["model_age_seconds"] < counts["last_event_age_seconds"]


def test_a_running_server_takes_up_the_first_model_and_then_a_promoted_one(serving, imported):
    def train_popular():
        return train(imported, {"retriever.name": "popular", "ranker.name": "none"}, promote=True).id

    imported.online.materialize()
    with serving(imported) as client:
        waiting = client.post("/v1/recommend", json={"user_id": "u1"})
        assert (waiting.status_code, waiting.headers["retry-after"]) == (503, "1")
        assert "nextwatch train" in waiting.json()["error"]
        wait_until(lambda: client.get("/readyz").json()["problems"] == ["no_model"])
        assert [client.get(path).status_code for path in ("/readyz", "/readyz?strict=true")] == [200, 503]

        first = train_popular()
        wait_until(lambda: client.get("/readyz?strict=true").status_code == 200)
        assert client.post("/v1/recommend", json={"user_id": "u1"}).json()["model"] == first
        second = train_popular()
        wait_until(lambda: client.post("/v1/recommend", json={"user_id": "u1"}).json()["model"] == second)


def test_hostile_text_stays_text(serving, trained):
    with serving(trained) as client:
        written = client.post("/v1/events", json=[watch(text, text) for text in HOSTILE])
        assert written.json()["accepted"] == len(HOSTILE)
        for text in HOSTILE:
            ranked = client.post("/v1/rank", json={"user_id": text, "video_ids": [text], "explain": True})
            assert ids(ranked) == ranked.json()["items"][0]["features"]["user_history:watched_ids"] == [text]
            only = {"user_id": "other", "filters": {"video_id": text}, "surface": text}
            assert set(ids(client.post("/v1/recommend", json=only))) <= {text}
        refused = client.post("/v1/recommend", json={"user_id": "u", HOSTILE[0]: 1})
        assert refused.status_code == 400 and HOSTILE[0] in refused.json()["error"]
        assert [refused.headers[name] for name in ("content-type", "x-content-type-options")] == [
            "application/json",
            "nosniff",
        ]
        for body in (
            r'{"user_id": "\ud800"}',
            '{"user_id": NaN}',
            '{"user_id": "u", "k": 1e999}',
            '{"user_id": "u", "k": 1001}',
            '{"user_id": "u", "surface": NaN}',
            '{"user_id": "u", "self": 1}',
            '{"user_id": "u", "filters": {"duration_seconds": {"lt": NaN}}}',
            '{"user_id": "u", "filters": [1]}',
            '{"user_id": "u", "cursor": "\\u0000"}',
            f'{{"user_id": {"9" * 400}}}',
            f'{{"user_id": {"9" * 5000}}}',
            f'{{"user_id": "u", "filters": {"[" * 100_000}',
            b'{"user_id": "\xff"}',
        ):
            answer = client.post("/v1/recommend", content=body, headers=JSON)
            assert answer.status_code in (400, 422) and answer.json()["error"], body
    assert audit(trained).mismatches == 0


def test_a_value_that_json_lacks_costs_at_most_its_own_row(client):
    rows = [watch("u", "a"), watch("\ud800", "b"), watch("u", "c", watch_seconds=float("inf"))]
    rows += [watch("u", "d", timestamp=10**400), watch("u", "e", query=float("nan"))]
    written = client.post("/v1/events", content=json.dumps(rows), headers=JSON).json()
    assert (written["accepted"], [error["row"] for error in written["errors"]]) == (2, [1, 2, 3])


def test_any_id_can_be_erased_and_no_other_with_it(client, workspace):
    odd = ["a/b", "..", "%2F?x=1#y é\n'"]
    client.post("/v1/events", json=[watch(user, "v") for user in [*odd, "a", "b", "\N{REPLACEMENT CHARACTER}"]])
    for user in odd:
        erased = client.delete("/v1/users/" + quote(user, safe="/").replace(".", "%2E"))
        assert erased.raise_for_status().json()["events"] == 1
    assert [client.delete(f"/v1/users/{tail}").status_code for tail in ("%FF", "", "x" * 300)] == [400] * 3
    assert census.user_ids(workspace) == ["a", "b", "\N{REPLACEMENT CHARACTER}"]
    assert scrape(client)["http_requests_total /v1/users/{id} 200"] == 3


def test_the_docs_load_nothing_from_elsewhere(client):
    page = client.get("/docs")
    assert "default-src 'self'" in page.headers["content-security-policy"]
    links = set(re.findall(r'(?:src|href)="([^"]+)"', page.text)) - {"data:,"}
    assert len(links) == 2 and all(len(client.get(f"/{link}").raise_for_status().content) > 1e5 for link in links)


@pytest.mark.parametrize(("method", "path", "status"), [("GET", "/v1/rank", 405), ("GET", "/v1/user/7", 404)])
def test_a_wrong_path_or_method_is_explained(client, method, path, status):
    answer = client.request(method, path)
    assert answer.status_code == status and answer.json()["error"]


def test_a_client_learns_that_a_user_is_its_own_only_if_it_asks(serving, trained):
    def ask(user, **more):
        answer = client.post("/v1/recommend", json={"user_id": user, "k": 2, **more}).json()
        return answer["arm"], answer["use_own"], len(answer["items"])

    with serving(trained) as client:
        experiments.start(trained, "e", [Arm(name="theirs", model="own"), Arm(name="ours")], salt="s")
        wait_until(lambda: ask(7, has_own=True)[0])
        assert ask("7", has_own=True) == ("theirs", True, 0)
        assert ask("u1", has_own=True) == ("ours", False, 2)
        assert ask("7") == ask("007") == (None, False, 2)
        wait_until(lambda: [arm.users for arm in experiments.report(trained).arms] == [1, 1])
