"""Bounding the calls in flight. Each kind has a lane of its own, so that none can crowd out another."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from nextwatch.serving.http.guard import Headers
from nextwatch.serving.http.replies import JSON, Refusal
from nextwatch.serving.http.settings import MIB

Receive = Callable[[], Awaitable[Mapping[str, Any]]]


@dataclass(slots=True)
class Lane:
    name: str
    free_seats: int
    free_bytes: int = 0
    max_body_bytes: int = 0

    def full(self) -> Refusal:
        return Refusal(429, f"The server has too many {self.name} in flight. Try again shortly.")


class Seat:
    """One call's place in a lane, and its body's share of the lane's bytes. Only the event loop touches either."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._bytes = 0

    def __enter__(self) -> Self:
        if not self._lane.free_seats:
            raise self._lane.full()
        self._lane.free_seats -= 1
        return self

    def __exit__(self, *failure: object) -> None:
        self._lane.free_seats += 1
        self._lane.free_bytes += self._bytes

    async def read_body(self, headers: Headers, receive: Receive, seconds: float) -> bytes:
        """A body of a declared length is refused before it is read, and a chunked one when it outgrows its room."""
        if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != JSON.encode():
            raise Refusal(415, f"Send JSON, with the header Content-Type: {JSON}.")
        self._reserve(int(headers.get(b"content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(seconds):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    self._reserve(len(body))
                    if not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            pass
        raise Refusal(408, f"The body did not arrive whole within {seconds:g} s. Send it again.")

    def _reserve(self, size: int) -> None:
        lane, more = self._lane, max(size - self._bytes, 0)
        if size > lane.max_body_bytes:
            raise Refusal(413, f"This call takes a body of at most {lane.max_body_bytes // MIB} MiB. Split it.")
        if more > lane.free_bytes:
            raise lane.full()
        lane.free_bytes -= more
        self._bytes += more
