"""A server of the HTTP API on loopback, and its client."""

import http.client
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness import processes

_READY = b"GET /readyz?strict=true HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Reply:
    status: int
    content: bytes
    seconds: float

    def json(self) -> Any:
        if self.status != 200:
            raise RuntimeError(f"{self.status} {self.content.decode()}")
        return json.loads(self.content)


class Client:
    """Each thread keeps a connection. It is `http.client`, which takes little from cores that the server shares."""

    def __init__(self, port: int) -> None:
        self._port, self._local = port, threading.local()

    def post(self, path: str, body: object) -> Reply:
        """Raises `ConnectionError` if no whole answer comes. The next call then connects again."""
        if not hasattr(self._local, "connection"):
            self._local.connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=_PATIENCE_SECONDS)
        connection, content, began = self._local.connection, json.dumps(body).encode(), time.perf_counter()
        try:
            connection.request("POST", path, content, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return Reply(response.status, response.read(), time.perf_counter() - began)
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise ConnectionError(f"{path}: {error!r}") from error


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    client: Client
    log: Path
    start_up_seconds: float


@contextmanager
def serving(command: processes.Command, folder: Path) -> Iterator[Server]:
    """A server that is ready. The command is given a port as its last word."""
    port, start, log = processes.free_port(), time.monotonic(), "server.log"
    with processes.started([*command, port], folder, log) as process:
        processes.await_answer(process, port, _READY, b"HTTP/1.1 200")
        yield Server(psutil.Process(process.pid), Client(port), folder / log, time.monotonic() - start)


def own_bytes(process: psutil.Process) -> int:
    """What it has resident, without mapped files: the system takes those pages back as it needs."""
    held = process.memory_info()
    return held.rss - held.shared
