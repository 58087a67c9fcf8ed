"""What the console's calls cost on a large site, and what a reader who never pauses does to requests.

python -m benchmarks.console.run [--events N] [--videos N]

The model is trained on a small simulated site, which then gets synthetic videos, and events of the last 30 days.
"""

import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, takewhile
from pathlib import Path

from benchmarks.harness import api, processes, report, timing
from benchmarks.harness.options import Options
from nextwatch import simulator, training
from nextwatch.serving import experiments
from nextwatch.store import applying, clock, duck
from nextwatch.store.ingest import import_files
from nextwatch.store.workspace import Workspace

USERS, REQUESTS_A_SECOND, SECONDS = 100_000, 50, 20
USER = {"user_id": "u1"}
CALLS: list[tuple[str, dict]] = [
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


def requests(client: api.Client) -> timing.Figures:
    def ask(user: int) -> None:
        client.post("/v1/recommend", {"user_id": f"u{user}"}).json()

    return timing.summary(timing.each(ask, timing.paced(range(USERS), REQUESTS_A_SECOND, SECONDS)))


def look(server: api.Server, name: str, body: object) -> float:
    (reply := server.client.post(f"/console/api/{name}", body)).json()
    return reply.seconds


def each_call(server: api.Server) -> None:
    def busy() -> float:
        return sum(sum(child.cpu_times()[:2]) for child in server.process.children())

    rows = []
    for name, body in CALLS:
        # Past the rest that the call before has earned.
        time.sleep(0.5)
        before, seconds = busy(), look(server, name, body)
        rows.append((f"{name} {body.get('span', '')}", report.duration(seconds), f"{busy() - before:.2f} s"))
    report.print_table(rows, ("Call", "Time", "The server's CPU time"))


def request_row(title: str, server: api.Server) -> report.Row:
    figures = requests(server.client)
    peak = max(timing.peak_bytes(child.pid) for child in server.process.children())
    return title, report.duration(figures["p50"]), report.duration(figures["p99"]), report.size(peak)


def beside_a_reader(server: api.Server) -> report.Row:
    def read_on() -> None:
        for call in takewhile(lambda _: not done.is_set(), cycle(CALLS)):
            look(server, *call)

    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read_on)
        try:
            return request_row("Beside a reader", server)
        finally:
            done.set()
            reader.result()


def main() -> None:
    parser = Options(__doc__)
    parser.add_number("--events", 10_000_000)
    parser.add_number("--videos", 1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        build(folder := Path(scratch, "site"), options.events, options.videos)
        with api.serving([*processes.NEXTWATCH, "serve", "--port"], folder) as server:
            requests(server.client)
            alone = request_row("Alone", server)
            each_call(server)
            report.print_table([alone, beside_a_reader(server)], ("Requests", "p50", "p99", "The worker's peak memory"))


if __name__ == "__main__":
    main()
