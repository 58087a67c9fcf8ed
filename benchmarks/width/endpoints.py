"""Endpoints, by the CPU time and memory of all the server's processes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

import httpx
import psutil

from benchmarks.harness import processes, timing
from benchmarks.width.commands import FEAST, NEXTWATCH
from benchmarks.width.sites import Site

_CONSOLE = ("server", "status", "features", "distributions", "models", "runs", "posteriors", "experiments", "rates")


def _of_user(site: Site) -> dict:
    return {"user_id": site.user()}


def _lookup(site: Site) -> dict:
    return {"feature_service": "ranking", "entities": {"user_id": [site.user()] * 500, "video_id": site.candidates()}}


def _pushed(site: Site) -> dict:
    rows = site.watches(1000)
    return {"push_source_name": "events", "df": {name: [row[name] for row in rows] for name in rows[0]}}


# The body, and how many times it is sent. The console keeps its answers, so only a first call costs anything.
Endpoints = dict[str, tuple[Callable[[Site], object], int]]

ENDPOINTS: Endpoints = {
    **{f"GET /{path}": (lambda _: None, 20) for path in ("healthz", "readyz", "metrics", "openapi.json", "console")},
    "POST /v1/recommend": (_of_user, 30),
    "POST /v1/related": (lambda site: {"video_id": site.video()}, 30),
    "POST /v1/rank": (lambda site: _of_user(site) | {"video_ids": site.candidates()}, 20),
    "POST /v1/events": (lambda site: site.watches(1000), 3),
    "POST /v1/videos": (lambda site: [{"video_id": site.video(), "duration_seconds": 700}], 1),
    "POST /v1/users": (lambda site: [_of_user(site) | {"age": 99}], 1),
    **{f"POST /console/api/{name}": (lambda _: {}, 1) for name in (*_CONSOLE, "calls", "suggestions")},
    "POST /console/api/activity": (lambda _: {"span": "month"}, 1),
    "POST /console/api/experiment": (lambda _: {"name": "trial"}, 1),
    "POST /console/api/user": (_of_user, 1),
    "POST /console/api/history": (_of_user, 1),
    "DELETE /v1/users/{id}": (lambda _: None, 1),
}
FEASTS_ENDPOINTS: Endpoints = {"POST /get-online-features": (_lookup, 10), "POST /push": (_pushed, 3)}


@dataclass(frozen=True)
class Server:
    """The work `name` is its start, until it answers at `ready`."""

    name: str
    command: tuple[str, ...]
    ready: str
    endpoints: tuple[str, ...]

    @property
    def works(self) -> tuple[str, ...]:
        return self.name, *self.endpoints

    def measure(self, site: Site, works: Iterable[str]) -> None:
        port = processes.free_port()
        with (
            processes.started([*self.command, "serve", "--port", port], site.folder, "serve.log") as server,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client,
        ):
            question = f"GET {self.ready} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
            processes.await_answer(server, port, question.encode(), b"HTTP/1.1 200")
            supervisor = psutil.Process(server.pid)
            used = partial(_used, [supervisor, *supervisor.children(recursive=True)])
            for work in works:
                before, times = (0, 1) if work == self.name else (used()[0], _call(client, site, work))
                cpu, peak = used()
                site.record(work, (cpu - before) / times, peak)


OF_FEAST = Server("feast serve", FEAST, "/health", tuple(FEASTS_ENDPOINTS))
SERVERS = (OF_FEAST, Server("serve", NEXTWATCH, "/readyz?strict=true", tuple(ENDPOINTS)))


def _call(client: httpx.Client, site: Site, work: str) -> int:
    """Returns how many times it did."""
    (method, path), (body, times) = work.split(), (ENDPOINTS | FEASTS_ENDPOINTS)[work]
    for _ in range(times):
        # The huge user stays, for the command `erase`.
        reply = client.request(method, path.format(id=quote(site.user(1))), json=body(site))
        if not reply.is_success:
            raise RuntimeError(f"{work} answered {reply.status_code}: {reply.text}")
    return times


def _used(family: list[psutil.Process]) -> tuple[float, int]:
    return sum(sum(own.cpu_times()[:4]) for own in family), sum(timing.peak_bytes(own.pid) for own in family)
