"""What the console's calls cost on a large site, and what a reader who never pauses does to requests.

python benchmarks/console.py [EVENTS [VIDEOS]]

The model is trained on a small simulated site, which then gets synthetic videos, and events of the last 30 days.
"""

import sys
import tempfile
import threading
import time
from itertools import cycle
from pathlib import Path

import httpx
import psutil
from harness import processes, report, timing

from nextwatch import simulator, training
from nextwatch.serving import experiments
from nextwatch.store import applying, clock, duck
from nextwatch.store.ingest import import_files
from nextwatch.store.workspace import Workspace

USERS, REQUESTS_A_SECOND, SECONDS = 100_000, 50, 20
READY = b"GET /readyz?strict=true HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
USER = {"user_id": "u1"}
CALLS = [
    ("user", USER),
    ("history", USER),
    ("suggestions", {}),
    ("activity", {"span": "hour"}),
    ("activity", {"span": "month"}),
    ("experiment", {"name": "test"}),
    *((name, {}) for name in ("status", "features", "distributions", "rates", "models", "calls")),
]


def build(folder: Path, events: int, videos: int) -> None:
    (applying.init(folder).root / "nextwatch.toml").write_text("[store]\nmemory_gb = 2\n")
    workspace, site = Workspace(folder), simulator.simulate(simulator.SiteConfig(days=2))
    site.import_into(workspace)
    training.train(workspace)
    more = {
        "videos": f"""SELECT 'v' || range AS video_id, 'c' || range % 20000 AS channel_id, md5(video_id) AS title,
                             60 + range % 600 AS duration_seconds FROM range({site.site.config.videos}, {videos})""",
        "events": f"""SELECT 'u' || hash(range) % {USERS} AS user_id, 'v' || hash(range, 1) % {videos} AS video_id,
                             {clock.now() - clock.MINUTE} - hash(range, 2) % {30 * clock.DAY} AS timestamp,
                             range % 5 = 0 AS clicked, 30 * clicked::INT AS watch_seconds FROM range({events})""",
    }
    for table, rows in more.items():
        duck.connect().execute(f"COPY ({rows}) TO {duck.text(folder / 'rows.parquet')}")
        assert not import_files(workspace, table, [folder / "rows.parquet"]).rejected
    experiments.start(workspace, "test", [experiments.Arm(name="a"), experiments.Arm(name="b")])


def requests(client: httpx.Client) -> timing.Figures:
    def ask(user: int) -> None:
        client.post("/v1/recommend", json={"user_id": f"u{user}"}).raise_for_status()

    return timing.summary(timing.each(ask, timing.paced(range(USERS), REQUESTS_A_SECOND, SECONDS)))


def measure(client: httpx.Client, server: psutil.Process) -> None:
    def look(name: str, body: object) -> None:
        client.post(f"/console/api/{name}", json=body).raise_for_status()

    def busy() -> float:
        return sum(sum(child.cpu_times()[:2]) for child in server.children())

    def peak() -> str:
        return report.size(max(timing.peak_bytes(child.pid) for child in server.children()))

    def read_on() -> None:
        for call in cycle(CALLS):
            if done.is_set():
                return
            look(*call)

    requests(client)
    alone, rows, done = (requests(client), peak()), [], threading.Event()
    for name, body in CALLS:
        # Past the rest that the call before has earned.
        time.sleep(0.5)
        before, seconds = busy(), timing.each(lambda call: look(*call), [(name, body)])[0]
        rows.append((f"{name} {body.get('span', '')}", report.duration(seconds), f"{busy() - before:.2f} s"))
    report.print_table(rows, ("Call", "Time", "The server's CPU time"))

    (reader := threading.Thread(target=read_on)).start()
    beside = requests(client), peak()
    done.set()
    reader.join()
    sides = {"Alone": alone, "Beside a reader": beside}
    rows = [(side, *(report.duration(own[p]) for p in ("p50", "p99")), held) for side, (own, held) in sides.items()]
    report.print_table(rows, ("Requests", "p50", "p99", "The worker's peak memory"))


def main(folder: Path, events: int = 10_000_000, videos: int = 1_000_000) -> None:
    build(folder, events, videos)
    port = processes.free_port()
    with processes.started([sys.executable, "-m", "nextwatch.cli", "serve", "--port", port], folder) as server:
        processes.await_answer(server, port, READY, b"HTTP/1.1 200")
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client:
            measure(client, psutil.Process(server.pid))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "site", *map(int, sys.argv[1:]))
