"""Timing either side's server from outside."""

import http.client
import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import protocol
import psutil
from harness import processes, timing
from harness.timing import Figures

CONNECTIONS, LOAD_SECONDS = 4, 12
_READY = b"GET /readyz?strict=true HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"


class Server:
    def __init__(self, pid: int, port: int, start_up: float) -> None:
        self._process, self._port, self.start_up = psutil.Process(pid), port, start_up
        self._local, self._failures = threading.local(), []

    def throughput(self, users: list[str]) -> Figures:
        """Each connection asks again as soon as it is answered. Only good answers count."""
        waiting = cycle(users)

        def ask(seconds: float) -> int:
            answered, end = 0, time.monotonic() + seconds
            while time.monotonic() < end:
                answered += self._recommend(next(waiting))
            return answered

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            sum(pool.map(ask, [timing.WARM_UP_SECONDS] * CONNECTIONS))
            answered, figures = timing.once(lambda: sum(pool.map(ask, [LOAD_SECONDS] * CONNECTIONS)))
        return {"rate": answered / figures["seconds"], "failures": len(self._failures)}

    def latency_beside_events(self, users: list[str], rows: list[dict]) -> Figures:
        self._failures.clear()
        self._post("events", protocol.stamped(rows[-1:]))
        with ThreadPoolExecutor(1) as pool:
            rate = pool.submit(protocol.send_events, lambda batch: self._post("events", batch).get("accepted", 0), rows)
            figures = timing.latencies(self._recommend, users)
        return figures | {"events": rate.result(), "failures": len(self._failures)}

    def memory(self) -> Figures:
        """Of all its processes, with a shared page counted once; and what the largest holds that is not a file's."""
        every = [self._process, *self._process.children(recursive=True)]
        return {
            "memory": sum(process.memory_full_info().pss for process in every),
            "worker": max(held.rss - held.shared for held in (process.memory_info() for process in every)),
        }

    def _recommend(self, user: str) -> bool:
        answer = self._post("recommend", {"user_id": user, "k": protocol.K})
        is_good = len(answer.get("items", ())) == protocol.K and not answer.get("degraded")
        if not is_good:
            self._failures.append(answer)
        return is_good

    def _post(self, path: str, body: object) -> dict:
        """Empty if it is refused."""
        if not hasattr(self._local, "connection"):
            self._local.connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        self._local.connection.request(
            "POST", f"/v1/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        response = self._local.connection.getresponse()
        content = response.read()
        return json.loads(content) if response.status == 200 else {}


@contextmanager
def serving(command: processes.Command, folder: Path) -> Iterator[Server]:
    """The command is given a port as its last word."""
    port, start = processes.free_port(), time.monotonic()
    with processes.started([*command, port], folder, "server.log") as process:
        processes.await_answer(process, port, _READY, b"HTTP/1.1 200")
        yield Server(process.pid, port, time.monotonic() - start)
