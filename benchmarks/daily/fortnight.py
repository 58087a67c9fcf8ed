"""True watch time over 14 simulated days: `daily` against popularity, and against the model of the first day.

python benchmarks/daily/fortnight.py FOLDER [SYSTEM ...]

Each system serves its own copy of one site. Its figures are kept in FOLDER, and the tables show all that are there.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import stage

from nextwatch import serving, training
from nextwatch.training.metrics import Measured

sys.path.append(str(Path(__file__).resolve().parents[1]))

from harness.report import print_table

POPULAR = {"retriever.name": "popular", "ranker.name": "none"}
SYSTEMS = ("daily", "frozen", "popular", "incremental")


def live(system: str, seed: int, users: int, folder: Path) -> dict:
    run = stage.new_site(seed, users)
    seconds, impressions, days = np.zeros(users), np.zeros(users), []
    with run.as_clock():
        workspace = stage.with_history(run, folder)
        training.train(workspace, POPULAR if system == "popular" else {})
        with stage.service(run, workspace) as service:
            for _ in range(stage.DAYS):
                truth = service.day().truth.filter(pc.field("model").is_valid())
                user = pc.index_in(truth["user_id"], run.site.users.table["user_id"]).to_numpy()
                worth = truth["expected_watch_seconds"].to_numpy()
                seconds += np.bincount(user, worth, users)
                impressions += np.bincount(user, minlength=users)
                days.append({"seconds_per_impression": worth.mean()} | overnight(system, workspace))
                print(system, len(days), {k: v for k, v in days[-1].items() if k != "run"}, file=sys.stderr, flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"seconds": seconds.tolist(), "impressions": impressions.tolist(), "days": days, "peak_gb": peak}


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
        Measured.ratio(np.array(own["seconds"]), np.array(own["impressions"]) ** per_impression)
        for own in (ours, theirs)
    )
    ratio = Measured(first.value / second.value - 1, first.without / second.without - 1).estimate()
    return f"{ratio.value:+.1%} ({ratio.low:+.1%} to {ratio.high:+.1%})"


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
    print()
    print_table(gains, ("System", "Against", "Watch time", "Watch time an impression"))
    for name, result in renewed.items():
        days = result["days"]
        requests, values, mismatches = (sum(day[key] for day in days) for key in ("requests", "values", "mismatches"))
        print(f"\n{name}: {requests:,} requests audited, {values:,} values, {mismatches} mismatches")
        print("  " + ", ".join(f"{day['outcome']} ({day['stage']})" for day in days))
        cpu, disk = np.median([day["cpu_seconds"] for day in days]), max(day["models_mb"] for day in days)
        print(f"  A run takes {cpu:.0f} CPU s. Peak {result['peak_gb']:.2f} GB. Models and fits reach {disk:.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("systems", nargs="*", default=SYSTEMS, help=", ".join(SYSTEMS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--users", type=int, default=600)
    options = parser.parse_args()
    if unknown := set(options.systems) - set(SYSTEMS):
        parser.error(f"there is no system {min(unknown)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    paths = {system: options.folder / f"{system}-{options.seed}-{options.users}.json" for system in SYSTEMS}
    for system in options.systems:
        if not paths[system].exists():
            with tempfile.TemporaryDirectory() as scratch:
                paths[system].write_text(json.dumps(live(system, options.seed, options.users, Path(scratch, "site"))))
    report({system: json.loads(path.read_text()) for system, path in paths.items() if path.exists()})


if __name__ == "__main__":
    main()
