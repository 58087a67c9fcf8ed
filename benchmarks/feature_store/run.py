"""nextwatch against stock Feast 0.69, on the same features in the same run. Needs Linux and `redis-server`.

python -m benchmarks.feature_store.run [--events N] [--only NAME...] [--scratch DIR] [--prepare]

Each measurement has a process of its own. The peer in each row is the better of stock's SQLite and Redis
stores; stock.py and aggregates.py say what it is given. The run fails if the sides return different values.
Memory is the whole process's peak, without a Redis server's. Every figure goes to stderr as it comes.
"""

from collections.abc import Iterator

import pandas as pd

from benchmarks.feature_store import workload
from benchmarks.feature_store.bench import Bench, Result
from benchmarks.harness.options import Options
from benchmarks.harness.peers import python
from benchmarks.harness.processes import OverTheCapError
from benchmarks.harness.report import Row, alone, compared, duration, print_comparison, size

CAP = 4e9


def materialize(bench: Bench) -> Iterator[Row]:
    ours, peers = bench.measure("ours", "embedded", "materialize"), stock(bench, "materialize")
    yield versus("Materialize from nothing", "seconds", ours, peers, 10)
    yield versus("Materialize, peak memory", "peak", ours, peers)


def scorer(bench: Bench) -> Iterator[Row]:
    ours, peers = agreeing(bench.measure("ours", "embedded", "scorer"), stock(bench, "lookup"))
    yield versus("1 x 500 on the scorer's path, p50", "p50", ours, peers, 100)
    yield versus("1 x 500 on the scorer's path, p99", "p99", ours, peers, 100)
    yield versus("The first 20 of a process, p50", "first_p50", ours, peers)
    yield versus("The first 20 of a process, slowest", "first_max", ours, peers)


def redis(bench: Bench) -> Iterator[Row]:
    ours, peers = agreeing(bench.measure("ours", "Redis", "scorer"), stock(bench, "lookup"))
    yield versus("1 x 500 on the scorer's path on Redis, p50", "p50", ours, peers, 30)
    yield versus("1 x 500 on the scorer's path on Redis, p99", "p99", ours, peers, 30)
    yield versus("The first 20 of a process on Redis, p50", "first_p50", ours, peers)
    yield versus("The first 20 of a process on Redis, slowest", "first_max", ours, peers)


def lookup(bench: Bench) -> Iterator[Row]:
    for work, shape, target in [("lookup", "1 x 500", 10), ("lookup_one", "one row", 1)]:
        ours, peers = agreeing(bench.measure("ours", "embedded", work), stock(bench, work))
        for figure in ("p50", "p99"):
            yield versus(f"`get_online_features`, {shape}, {figure}", figure, ours, peers, target)


def history(bench: Bench) -> Iterator[Row]:
    ours, peers = agreeing(bench.measure("ours", "offline", "history"), [bench.measure("stock", "offline", "history")])
    yield versus(f"`get_historical_features`, {bench.events:,} rows", "seconds", ours, peers, 5)
    yield versus("`get_historical_features`, peak memory", "peak", ours, peers, 3)


def scale(bench: Bench) -> Iterator[Row]:
    base = bench.measure("ours", "offline", "history").figures["seconds"]
    large = bench.larger()
    work, limit = f"The join at {large.events:,}, a tenth on one video", f"under {size(CAP)}, by a watchdog"
    try:
        figures = large.measure("ours", "offline", "large_history", CAP).figures
    except OverTheCapError:
        yield alone(work, "ended at the cap", limit, met=False)
        return
    growth = figures["seconds"] / base
    yield alone(work, f"{duration(figures['seconds'])}, {growth:.1f}x our own", "at most 15x", growth <= 15)
    yield alone("That join's peak memory", size(figures["peak"]), limit, figures["peak"] <= CAP)


def ingest(bench: Bench) -> Iterator[Row]:
    ours, peers = agreeing(bench.measure("ours", "embedded", "ingest"), stock(bench, "ingest"))
    yield versus(f"Durable ingest, mean for a batch of {workload.BATCH:,}", "mean", ours, peers, 3)


def freshness(bench: Bench) -> Iterator[Row]:
    figures = bench.measure("ours", "embedded", "freshness").figures
    rate, offered = figures["rate"], workload.EVENTS_A_SECOND
    yield alone("Events written a second, beside lookups", f"{rate:,.0f}", f"{offered:,}, to 1%", rate > 0.99 * offered)
    yield alone("From a write to a lookup, p50", duration(figures["p50"]))
    yield alone("From a write to a lookup, p99", duration(figures["p99"]), "under 100 ms", figures["p99"] < 0.1)


def storage(bench: Bench) -> Iterator[Row]:
    data = bench.materialized("ours", "embedded") / "data"
    log, online = (sum(file.stat().st_size for file in (data / part).rglob("*.*")) for part in ("log", "online"))
    users = pd.read_parquet(bench.root / "data" / "history.parquet", columns=["user_id"]).user_id.nunique()
    yield alone("The log, per event", f"{log / bench.events:,.0f} bytes")
    yield alone("The online store, per user", f"{online / users:,.0f} bytes")


WORKS = {
    work.__name__: work for work in (materialize, scorer, redis, lookup, history, scale, ingest, freshness, storage)
}


def stock(bench: Bench, work: str) -> list[Result]:
    return [bench.measure("stock", store, work) for store in ("SQLite", "Redis")]


def agreeing(ours: Result, peers: list[Result]) -> tuple[Result, list[Result]]:
    """Values must be equal exactly, except that a counter with no events is 0 here and missing there."""
    zeros = dict.fromkeys(ours.answers.filter(regex="^(user|video)_"), 0)
    for peer in peers:
        theirs = peer.answers.fillna(zeros)
        pd.testing.assert_frame_equal(
            ours.answers.astype(theirs.dtypes), theirs, check_exact=True, check_like=True, obj=f"Against {peer.store}"
        )
    return ours, peers


def versus(work: str, figure: str, ours: Result, peers: list[Result], target: float | None = None) -> Row:
    peer = min(peers, key=lambda result: result.figures[figure])
    show, store = size if figure == "peak" else duration, f" ({peer.store})" if len(peers) > 1 else ""
    _, mine, theirs, *outcome = compared(work, ours.figures[figure], peer.figures[figure], target, show)
    return work, mine, theirs + store, *outcome


def main() -> None:
    parser = Options(__doc__)
    parser.add_number("--events", 1_000_000)
    parser.add_subset("--only", WORKS)
    parser.add_peer_python()
    parser.add_scratch("the data and the stores")
    parser.add_argument("--prepare", action="store_true", help="fill the scratch folder, and time nothing")
    options = parser.parse_args()

    bench = Bench(options.scratch, options.events, options.peer_python or python("feature_store"))
    if options.prepare:
        bench.prepared("ours")
        bench.prepared("stock")
        if "scale" in options.only:
            bench.larger().prepared("ours")
        return
    rows = [row for name, work in WORKS.items() if name in options.only for row in work(bench)]
    print_comparison(rows, "Stock Feast")


if __name__ == "__main__":
    main()
