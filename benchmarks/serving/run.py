"""nextwatch against stock Feast 0.69, FAISS and eager torch, serving the same model. Needs Linux and `redis-server`.

python -m benchmarks.serving.run [--videos N] [--only NAME...] [--scratch DIR] [--prepare]

workload.py says what is served, and stock.py what the peer does. The run fails if the sides' scores differ.
Every figure goes to stderr as it comes.
"""

import sys
from collections.abc import Iterator

from benchmarks.harness import peers, report
from benchmarks.harness.options import Options
from benchmarks.harness.report import Row, alone, compared, duration, size
from benchmarks.serving import protocol
from benchmarks.serving.bench import Bench

SMALLER_SITES = (10_000, 100_000)
# Two runtimes add up 32-bit floats in different orders.
SCORE_TOLERANCE = 1e-4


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
    parser = Options(__doc__)
    parser.add_number("--videos", 1_000_000, "at least 20,000")
    parser.add_subset("--only", [*comparisons, "sizing"])
    parser.add_peer_python()
    parser.add_scratch("the data and the models")
    parser.add_argument("--prepare", action="store_true", help="fill the scratch folder, and time nothing")
    options = parser.parse_args()

    peer_python = options.peer_python or peers.python("serving")
    bench = Bench(options.scratch, options.videos, peer_python)
    bench.prepare_rivals()
    sizes = SMALLER_SITES if "sizing" in options.only else ()
    smaller = [Bench(options.scratch, videos, peer_python, posts_events=False) for videos in sizes]
    if options.prepare:
        return
    if rows := [row for name, work in comparisons.items() if name in options.only for row in work(bench)]:
        report.print_comparison(rows, "Stock stack")
    if smaller:
        sizing([*smaller, bench])


if __name__ == "__main__":
    main()
