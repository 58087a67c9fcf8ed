"""nextwatch against stock Feast 0.69, FAISS and eager torch, serving the same model. Needs Linux and `redis-server`.

python benchmarks/serving/run.py [--videos N] [--only WORK...] [--peer-python PATH] [--scratch DIR]

workload.py says what is served, and stock.py what the peer does. The run fails if the sides' scores differ.
Every figure goes to stderr as it comes. With `--only` and no work, it prepares the scratch folder and times nothing.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

import over_http
import protocol
from harness import processes, report, works
from harness.report import Row, alone, compared, duration, size
from harness.timing import Figures
from workload import VIDEOS, Workload

HERE = Path(__file__).resolve().parent
SMALLER_SITES = (10_000, 100_000)
# Two runtimes add up 32-bit floats in different orders.
SCORE_TOLERANCE = 1e-4


class Bench:
    """One size of site. Whatever writes to the workspace gets a fresh copy of it."""

    def __init__(self, scratch: Path, videos: int, peer_python: Path, posts_events: bool = True) -> None:
        self.posts_events = posts_events
        self.peer_python, self.workload = peer_python, Workload(scratch, videos)
        self.workload.build()
        self.stock_folder, self.users = self.workload.root / "stock", protocol.requests(self.workload.data)

    def prepare_rivals(self) -> None:
        workload = self.workload
        workload.stage("stock", self._load_stock, workload.done_at("trained"))
        workload.stage("lsh", lambda: self.ours("build_lsh", workload.workspace), workload.done_at("trained"))

    def fresh_copy(self) -> Path:
        """Written through to the disk first, so that no timed write waits behind it."""
        folder = processes.copy(self.workload.workspace, self.workload.root / "served")
        os.sync()
        return folder

    def ours(self, work: str, folder: Path) -> Figures:
        return works.measure(f"ours {work}", [sys.executable, HERE / "ours.py", work], processes.cached(folder))

    def stock(self, work: str) -> Figures:
        with processes.redis(processes.cached(self.stock_folder), save=work == "load") as port:
            return works.measure(f"stock {work}", [self.peer_python, HERE / "stock.py", work, port], self.stock_folder)

    @cached_property
    def our_server(self) -> Figures:
        start, command = time.monotonic(), [sys.executable, "-m", "nextwatch.cli", "serve", "--workers", 1, "--port"]
        with over_http.serving(command, processes.cached(self.fresh_copy())) as server:
            figures = server.throughput(self.users) | server.memory() | {"start_up": server.start_up}
            if self.posts_events:
                busy = server.latency_beside_events(self.users[::-1], protocol.live_events(self.workload.data))
                figures |= {f"busy_{name}": busy[name] for name in ("p50", "p99", "events", "failures")}
        report.progress(start, f"ours over HTTP, {self.workload.videos:,} videos", figures)
        return figures

    def stock_server(self) -> Figures:
        start, command = time.monotonic(), [self.peer_python, HERE / "stock.py", "serve"]
        with (
            processes.redis(processes.cached(self.stock_folder)) as port,
            over_http.serving([*command, port], self.stock_folder) as server,
        ):
            figures = server.throughput(protocol.peer_requests(self.workload.data))
            figures |= server.memory() | {"start_up": server.start_up}
        report.progress(start, "stock over HTTP", figures)
        return figures

    def _load_stock(self) -> None:
        shutil.rmtree(self.stock_folder, ignore_errors=True)
        self.stock_folder.mkdir()
        self.ours("hand_over", self.workload.workspace)
        self.stock("load")


def latency(bench: Bench) -> Iterator[Row]:
    stock, folder = bench.stock("latency"), bench.fresh_copy()
    agreement = bench.ours("agreement", folder)
    if not agreement["difference"] <= SCORE_TOLERANCE:
        sys.exit(f"The sides' scores for one pair differ by {agreement['difference']:.2%}.")
    quiet, busy = bench.ours("latency", folder), bench.ours("latency_beside_events", folder)
    yield alone(f"Greatest relative difference in {agreement['pairs']:,} scores", f"{agreement['difference']:.0e}")
    for when, ours in [("", quiet), (" while our side takes events", busy)]:
        yield compared(f"A request{when}, p50", ours["p50"], stock["p50"], 30)
        yield compared(f"A request{when}, p99", ours["p99"], stock["p99"])
        yield spread(f"Our p99 over p50{when}", ours["p50"], ours["p99"])
    yield compared("A request, p50, with the peer's transforms outside Feast", quiet["p50"], stock["direct_p50"])
    yield events("Events taken a second", busy["events"])
    yield failures("Answers degraded, short or not logged", quiet["failures"] + busy["failures"])


def recall(bench: Bench) -> Iterator[Row]:
    found = bench.ours("recall", bench.workload.workspace)
    for kind in ("faiss", "lsh"):
        share = found[f"{kind}_recall"]
        yield alone(f"Recall@500 of `{kind}`", f"{share:.3f}", "0.95", share >= 0.95)
    for kind in ("faiss", "lsh", "exact"):
        yield alone(f"A search by `{kind}`, p50", duration(found[f"{kind}_p50"]))


def http(bench: Bench) -> Iterator[Row]:
    ours, stock = bench.our_server, bench.stock_server()
    yield compared(
        "Requests a second over HTTP", ours["rate"], stock["rate"], 30, "{:,.1f}".format, more_is_better=True
    )
    yield alone("Over HTTP while events are posted, p50", duration(ours["busy_p50"]))
    yield alone("Over HTTP while events are posted, p99", duration(ours["busy_p99"]))
    yield spread("Our p99 over p50 while events are posted", ours["busy_p50"], ours["busy_p99"])
    yield events("Events posted a second", ours["busy_events"])
    yield failures("Answers degraded, short or refused", ours["failures"] + ours["busy_failures"] + stock["failures"])
    yield compared("Memory of the server, without the peer's Redis", ours["memory"], stock["memory"], show=size)
    yield compared("Start-up", ours["start_up"], stock["start_up"])


def sizing(benches: list[Bench]) -> None:
    rows = []
    for bench in benches:
        figures = bench.our_server
        memory = size(figures["memory"]), size(figures["worker"])
        rows.append((f"{bench.workload.videos:,}", f"{figures['rate']:,.0f}", *memory, duration(figures["start_up"])))
    print()
    report.print_table(
        rows, ("Videos", "Requests a second", "Memory with one worker", "Each further worker", "Start-up")
    )


def spread(work: str, p50: float, p99: float) -> Row:
    return alone(work, f"{p99 / p50:.1f}x", "at most 3x", p99 <= 3 * p50)


def events(work: str, rate: float) -> Row:
    return alone(work, f"{rate:,.0f}", f"{protocol.EVENTS_A_SECOND:,}, to 1%", rate > 0.99 * protocol.EVENTS_A_SECOND)


def failures(work: str, count: float) -> Row:
    return alone(work, f"{count:,}", "0", not count)


def main() -> None:
    comparisons = {work.__name__: work for work in (latency, recall, http)}
    names = [*comparisons, "sizing"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--videos", type=int, default=VIDEOS, metavar="N", help=f"{VIDEOS:,} by default; at least 20,000"
    )
    parser.add_argument("--only", nargs="*", choices=names, default=names, metavar="WORK", help=", ".join(names))
    parser.add_argument("--peer-python", type=Path, metavar="PATH", help="by default, one made in build/")
    parser.add_argument("--scratch", type=Path, metavar="DIR", help="keeps the data and the models for another run")
    options = parser.parse_args()

    peer_python = (options.peer_python or processes.peer_environment(HERE / "requirements.txt")).absolute()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.scratch or Path(temporary)
        bench = Bench(scratch, options.videos, peer_python)
        bench.prepare_rivals()
        is_sized = "sizing" in options.only or not options.only
        smaller = [Bench(scratch, videos, peer_python, posts_events=False) for videos in SMALLER_SITES if is_sized]
        if rows := [row for name, work in comparisons.items() if name in options.only for row in work(bench)]:
            report.print_comparison(rows, "Stock stack")
        if "sizing" in options.only:
            sizing([*smaller, bench])


if __name__ == "__main__":
    main()
