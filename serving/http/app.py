"""The way of every call: find its endpoint, check its caller, give it a seat, read its body, answer, and count it.

This is plain ASGI, because a framework's layers would cost more than all of it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from time import perf_counter
from typing import Any

from nextwatch.serving.http.console import CONSOLE
from nextwatch.serving.http.endpoints import API, Call, Endpoint, LaneName
from nextwatch.serving.http.guard import Guard
from nextwatch.serving.http.keys import Keys
from nextwatch.serving.http.lanes import Lane, Receive, Seat
from nextwatch.serving.http.openapi import PAGES
from nextwatch.serving.http.replies import Refusal, Reply
from nextwatch.serving.http.settings import MAX_READ_BYTES, MAX_WRITE_BYTES, MIB, HttpSettings
from nextwatch.serving.http.worker import Worker
from nextwatch.serving.http.writer import Submit, Writer
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

Scope = Mapping[str, Any]
Send = Callable[[dict[str, Any]], Awaitable[None]]

_MAX_PROBES, _MAX_CONSOLE_CALLS = 256, 32
_ENDPOINTS = (*API, *PAGES, *CONSOLE)
# Each path has one method.
_EXACT = {endpoint.path.encode(): endpoint for endpoint in _ENDPOINTS if "{" not in endpoint.path}
_BY_PREFIX = {endpoint.path.partition("{")[0].encode(): endpoint for endpoint in _ENDPOINTS if "{" in endpoint.path}


class App:
    def __init__(self, workspace: Workspace, submit: Submit | None = None, *, is_public: bool = False) -> None:
        """Without `submit`, writes are done in this process. A public app demands keys even if there are none."""
        self.settings = settings = HttpSettings.of(workspace)
        self._guard = Guard(Keys(workspace), is_public=is_public)
        self._worker = Worker(workspace, settings, submit or Writer(workspace).submit)
        room = settings.max_body_mib * MIB
        self._lanes: dict[LaneName, Lane] = {
            "reads": Lane("reads", settings.max_reads, room, MAX_READ_BYTES),
            "writes": Lane("writes", settings.max_writes, room, MAX_WRITE_BYTES),
            "erasures": Lane("erasures", settings.max_erasures),
            "probes": Lane("probes", _MAX_PROBES),
            "console": Lane("console calls", _MAX_CONSOLE_CALLS, MIB, MIB),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        began, (endpoint, tail) = perf_counter(), _route(scope["raw_path"])
        try:
            reply = await self._answer(endpoint, tail, scope, receive)
        except Exception as error:
            reply = Refusal.of(error).reply()
        except asyncio.CancelledError:
            reply = Refusal(503, "The server stopped before this was done. Send it again.").reply()
        await send({"type": "http.response.start", "status": reply.status, "headers": reply.all_headers()})
        await send({"type": "http.response.body", "body": reply.body})

        # The endpoint's own path, since the caller's may hold a user's id.
        path, seconds = endpoint.path if endpoint else "other", perf_counter() - began
        self._worker.metrics.note_call(path, reply.status, seconds)
        if self.settings.access_log:
            logger.info("Answered", extra={"fields": {"endpoint": path, "status": reply.status, "seconds": seconds}})
        return None

    async def _answer(self, endpoint: Endpoint | None, tail: bytes, scope: Scope, receive: Receive) -> Reply:
        headers = dict(scope["headers"])
        key_id = self._guard.check(headers, scope["http_version"], endpoint.role if endpoint else None)
        if endpoint is None:
            raise Refusal(404, "There is no such path. /docs lists them.")
        if scope["method"] != endpoint.method and (scope["method"], endpoint.method) != ("HEAD", "GET"):
            raise Refusal(405, f"Call {endpoint.path} with {endpoint.method}.", {"allow": endpoint.method})
        call = Call(b"", tail, scope["query_string"], key_id)
        if endpoint.lane is None:
            return await endpoint.handle(self._worker, call)
        with Seat(self._lanes[endpoint.lane]) as seat:
            if endpoint.body:
                call.body = await seat.read_body(headers, receive, self.settings.body_seconds)
            return await endpoint.handle(self._worker, call)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        await self._worker.start()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self._worker.stop()
        await send({"type": "lifespan.shutdown.complete"})


def _route(path: bytes) -> tuple[Endpoint | None, bytes]:
    """The endpoint, and the rest of the path, slashes and all."""
    if endpoint := _EXACT.get(path):
        return endpoint, b""
    for prefix, endpoint in _BY_PREFIX.items():
        if path.startswith(prefix):
            return endpoint, path.removeprefix(prefix)
    return None, b""
