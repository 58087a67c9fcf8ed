"""True watch time over 14 simulated days: `daily` against popularity, and against the model of the first day.

python -m benchmarks.daily.fortnight [--only NAME...] [--scratch DIR]

Each system serves its own copy of one site. The peak memory is that of all that have run so far.
"""

import sys
import time
from functools import partial

import numpy as np
import pyarrow.compute as pc

from benchmarks.daily.service import DAYS, new_site, served, with_history
from benchmarks.harness.options import Options
from benchmarks.harness.report import interval, print_table, size
from benchmarks.harness.timing import peak_bytes
from benchmarks.harness.works import kept
from nextwatch import serving, training
from nextwatch.training.metrics import Measured

POPULAR = {"retriever.name": "popular", "ranker.name": "none"}
SYSTEMS = ("daily", "frozen", "popular", "incremental")


def live(system: str, seed: int, users: int) -> dict:
    run = new_site(seed, users)
    seconds, impressions, days = np.zeros(users), np.zeros(users), []
    with run.as_clock(), with_history(run) as workspace:
        training.train(workspace, POPULAR if system == "popular" else {})
        with served(run, workspace) as service:
            for _ in range(DAYS):
                truth = service.day().truth.filter(pc.field("model").is_valid())
                user = pc.index_in(truth["user_id"], run.site.users.table["user_id"]).to_numpy()
                worth = truth["expected_watch_seconds"].to_numpy()
                seconds += np.bincount(user, worth, users)
                impressions += np.bincount(user, minlength=users)
                days.append({"seconds_per_impression": worth.mean()} | overnight(system, workspace))
                print(system, len(days), {k: v for k, v in days[-1].items() if k != "run"}, file=sys.stderr, flush=True)
    return {"seconds": seconds.tolist(), "impressions": impressions.tolist(), "days": days, "peak": peak_bytes()}


def overnight(system: str, workspace) -> dict:
    if system == "popular":
        training.train(workspace, POPULAR, promote=True)
    if system in ("popular", "frozen"):
        return {}
    began, settings = time.process_time(), {"method": "incremental"} if system == "incremental" else {}
    run = training.daily(workspace, settings, audit=serving.audit)
    models = sum(path.stat().st_size for name in ("models", "fits") for path in (workspace.data / name).rglob("*"))
    figures = {"outcome": run.outcome, "cpu_seconds": time.process_time() - began, "models_mb": models / 1e6}
    figures |= {"stage": run.refreshes[0].stage if run.refreshes else None, "run": run.model_dump(mode="json")}
    return figures | run.audit


def gain(ours: dict, theirs: dict, *, per_impression: bool) -> str:
    """With the jackknife's interval over users, who are the same people in both copies."""
    first, second = (
        Measured.ratio(np.array(own["seconds"]), np.where(per_impression, own["impressions"], 1.0))
        for own in (ours, theirs)
    )
    ratio = Measured(first.value / second.value - 1, first.without / second.without - 1).estimate()
    return interval(ratio, "+.1%")


def report(results: dict[str, dict]) -> None:
    totals = (
        (
            name,
            f"{sum(r['seconds']) / 3600:,.0f}",
            f"{sum(r['seconds']) / sum(r['impressions']):.1f}",
            *(f"{r['days'][day]['seconds_per_impression']:.1f}" for day in (0, 6, -1)),
        )
        for name, r in results.items()
    )
    print_table(totals, ("System", "Hours", "Seconds an impression", "On day 1", "On day 7", "On day 14"))
    renewed = {name: results[name] for name in ("daily", "incremental") if name in results}
    pairs = [(ours, theirs) for ours in renewed for theirs in ("frozen", "popular") if theirs in results]
    gains = ((a, b, *(gain(results[a], results[b], per_impression=per) for per in (False, True))) for a, b in pairs)
    print_table(gains, ("System", "Against", "Watch time", "Watch time an impression"))
    for name, result in renewed.items():
        days = result["days"]
        requests, values, mismatches = (sum(day[key] for day in days) for key in ("requests", "values", "mismatches"))
        print(f"{name}: {requests:,} requests audited, {values:,} values, {mismatches} mismatches")
        print("  " + ", ".join(f"{day['outcome']} ({day['stage']})" for day in days))
        cpu, disk = np.median([day["cpu_seconds"] for day in days]), max(day["models_mb"] for day in days)
        print(f"  A run takes {cpu:.0f} CPU s. Peak {size(result['peak'])}. Models and fits reach {disk:.0f} MB.")


def main() -> None:
    parser = Options(__doc__)
    parser.add_subset("--only", SYSTEMS, default=SYSTEMS[:3])
    parser.add_number("--seed", 1)
    parser.add_number("--users", 600)
    parser.add_scratch("each system's figures")
    options = parser.parse_args()
    seed, users = options.seed, options.users
    paths = {system: options.scratch / f"{system}-{seed}-{users}.json" for system in options.only}
    report({system: kept(path, partial(live, system, seed, users)) for system, path in paths.items()})


if __name__ == "__main__":
    main()
