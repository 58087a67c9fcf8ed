"""Two bounds that uvicorn's connections lack: on a request's head, and on the wait for one."""

import asyncio
from time import monotonic

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024


class Connection(HttpToolsProtocol):
    """Uvicorn's own idle timer starts with the first answer, and any byte stops it."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._unused_bytes = 0
        self._idle_since = monotonic()
        self._check_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unused_bytes += len(data)
        super().data_received(data)
        if self._unused_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The URL and the headers can have at most {MAX_HEAD_BYTES // 1024} KiB.")

    def on_headers_complete(self) -> None:
        self._unused_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unused_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._idle_since = monotonic()
        super().on_response_complete()

    def _check_idle(self) -> None:
        is_answering = self.cycle and not self.cycle.response_complete and not self.flow.write_paused
        left = self.timeout_keep_alive - (0 if is_answering else monotonic() - self._idle_since)
        if left > 0:
            self._timer = self.loop.call_later(left, self._check_idle)
        else:
            self.transport.abort()
