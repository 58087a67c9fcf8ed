import pytest
from calls import bearer

from nextwatch.serving.http.guard import Guard
from nextwatch.serving.http.keys import ROLES, Keys
from nextwatch.serving.http.replies import Refusal
from nextwatch.store.errors import NextwatchError

# The least role that each call needs, and what it then answers in an empty workspace.
CALLS = [
    ("POST", "/v1/recommend", "read", 422),
    ("POST", "/v1/related", "read", 422),
    ("POST", "/v1/rank", "read", 422),
    ("GET", "/metrics", "read", 200),
    ("POST", "/v1/events", "write", 200),
    ("POST", "/v1/videos", "write", 200),
    ("POST", "/v1/users", "write", 200),
    ("DELETE", "/v1/users/%FF", "admin", 400),
]


def write(client, headers=None):
    return client.post("/v1/events", json=[], headers=headers).status_code


def test_with_no_keys_only_direct_calls_from_this_machine_are_taken(client):
    here = str(client.base_url).rstrip("/")
    for headers in ({}, {"origin": here}, {"host": "localhost:8000"}, {"host": "[::1]"}):
        assert write(client, headers) == 200
    for headers in (
        {"origin": "https://example.com"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"host": "example.com", "origin": "http://example.com"},
        {"host": "localhost.example.com"},
        {"host": "127.0.0.1.example.com"},
        {"x-forwarded-for": "127.0.0.1"},
        {"forwarded": "for=192.0.2.1"},
    ):
        assert write(client, headers) == client.get("/readyz", headers=headers).status_code == 403, headers


def test_a_proxy_that_adds_no_header_is_told_from_an_old_client(workspace):
    guard = Guard(Keys(workspace), is_public=False)
    assert guard.check({b"host": b"127.0.0.1:8000"}, "1.0", "read") is None
    with pytest.raises(Refusal, match="keys create"):
        guard.check({b"host": b"127.0.0.1:8000", b"connection": b"close"}, "1.0", "read")


def test_each_call_needs_its_role_from_the_first_key_on(client, workspace):
    secrets = {role: Keys(workspace).create(role)[1] for role in ROLES}
    for method, path, needed, status in CALLS:
        answers = [client.request(method, path, json=[], headers=bearer(secrets[role])).status_code for role in ROLES]
        assert answers == [403] * ROLES.index(needed) + [status] * (3 - ROLES.index(needed)), path
        refused = client.request(method, path, json=[])
        assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
    good = secrets["admin"]
    for wrong in (good[:-1], good + "0", good[:16] + secrets["read"][16:], "nw_", "é"):
        assert write(client, {"authorization": f"Bearer {wrong}".encode()}) == 401
    proxied = bearer(good) | {"host": "example.com", "x-forwarded-for": "192.0.2.1"}
    assert [write(client, proxied), write(client, proxied | {"origin": "https://other.example"})] == [200, 403]
    assert all(client.get(path).status_code == 200 for path in ("/healthz", "/docs", "/openapi.json"))
    assert good.split("_")[2] not in (workspace.data / "keys.json").read_text()


def test_losing_the_last_key_in_any_way_does_not_open_the_server(client, workspace):
    keys, file = Keys(workspace), workspace.data / "keys.json"
    key, secret = keys.create("write")
    assert write(client, bearer(secret)) == 200
    keys.revoke(key.id)
    assert [write(client, bearer(secret)), write(client)] == [401, 401]
    with pytest.raises(Refusal, match="revoked"):
        Guard(Keys(workspace), is_public=False).check({b"host": b"localhost"}, "1.1", "read")
    with pytest.raises(NextwatchError, match="no key with that id"):
        keys.revoke("other")
    file.write_text("[{")
    assert [write(client), client.get("/healthz").status_code] == [503, 200]
    file.unlink()
    assert write(client) == 401


def test_a_public_server_demands_keys_even_if_there_are_none(serving, workspace):
    with serving(workspace, is_public=True) as client:
        assert write(client) == 401
