"""The OpenAPI description of the endpoints, and the page that shows it."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from nextwatch.serving.http import schemas
from nextwatch.serving.http.endpoints import API, Call, Endpoint
from nextwatch.serving.http.replies import JSON, Reply
from nextwatch.serving.http.worker import Worker
from nextwatch.store.tables import MAX_ID_BYTES

_FAILURES = {
    400: "The call cannot be answered as it is",
    401: "The key is missing, unknown or revoked",
    403: "The key's role is too low, or the call is from another site or through a proxy with no key",
    408: "The body came too slowly",
    413: "The body is too large",
    415: "The body is not declared as JSON",
    422: "The body does not fit the schema",
    429: "Too many calls are in flight. Wait for Retry-After",
    503: "No model is live, a store is down, or the answer took too long. Wait for Retry-After",
}
_ID = {"type": "string", "minLength": 1, "maxLength": MAX_ID_BYTES}
_PARAMETERS = {
    "/v1/users/{id}": [{"name": "id", "in": "path", "required": True, "schema": _ID}],
    "/readyz": [{"name": "strict", "in": "query", "schema": {"type": "boolean", "default": False}}],
}

# Its links are relative, so that it works under a proxy's prefix too.
_PAGE = b"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>nextwatch</title>
<link rel="icon" href="data:,"><link rel="stylesheet" href="docs/swagger-ui.css">
<div id="docs"></div><script src="docs/swagger-ui.js"></script></html>
"""
_START = b'\nSwaggerUIBundle({url: "openapi.json", dom_id: "#docs"});'
_POLICY = "default-src 'self'; img-src data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"


def describe() -> dict[str, Any]:
    types = {kind: None for endpoint in API for kind in (endpoint.body, endpoint.answer, schemas.Error) if kind}
    refs, definitions = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in types], ref_template="#/components/schemas/{model}"
    )
    content = {kind: {JSON: {"schema": ref}} for (kind, _), ref in refs.items()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "nextwatch", "version": version("nextwatch")},
        "paths": {endpoint.path: {endpoint.method.lower(): _operation(endpoint, content)} for endpoint in API},
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer", "description": "`nextwatch keys create`"}},
        },
    }


def _operation(endpoint: Endpoint, content: dict[type, Any]) -> dict[str, Any]:
    statuses = {403, 503, *((400, 401) if endpoint.role else ()), *((429,) if endpoint.lane else ())}
    responses = {
        str(status): {"description": text, "content": content[schemas.Error]}
        for status, text in _FAILURES.items()
        if endpoint.body or status in statuses
    }
    answer = content[endpoint.answer] if endpoint.answer else {"text/plain": {"schema": {"type": "string"}}}
    if endpoint.answer is schemas.Readiness:
        responses["503"] = {"description": "Not ready", "content": answer}
    operation = {
        "operationId": endpoint.handle.__name__,
        "summary": endpoint.handle.__name__.replace("_", " ").capitalize(),
        "description": endpoint.handle.__doc__,
        "parameters": _PARAMETERS.get(endpoint.path, []),
        "responses": {"200": {"description": "Done", "content": answer}} | responses,
        # The empty alternative is for a server on loopback that has no keys.
        "security": [{"key": [endpoint.role]}, {}] if endpoint.role else [],
    }
    return operation | ({"requestBody": {"required": True, "content": content[endpoint.body]}} if endpoint.body else {})


def _asset(name: str) -> bytes:
    """Without importing the package, which would import FastAPI."""
    return Path(str(distribution("fastapi-offline").locate_file(f"fastapi_offline/static/{name}"))).read_bytes()


def _page(path: str, make: Callable[[], Reply]) -> Endpoint:
    made = cache(make)

    async def docs(worker: Worker, call: Call) -> Reply:
        return made()

    return Endpoint("GET", path, None, None, docs)


PAGES = [
    _page("/openapi.json", lambda: Reply.of(describe())),
    _page("/docs", lambda: Reply(_PAGE, 200, "text/html", {"content-security-policy": _POLICY})),
    _page("/docs/swagger-ui.css", lambda: Reply(_asset("swagger-ui.css"), 200, "text/css")),
    _page("/docs/swagger-ui.js", lambda: Reply(_asset("swagger-ui-bundle.js") + _START, 200, "text/javascript")),
]
