"""Next-watch NDCG@10 on two MovieLens sets, against RecTools' SASRec and HSTU and implicit's ALS.

NEXTWATCH_DATA=FOLDER python benchmarks/retrieval/run.py --scratch DIR [--peer-python PATH] [--sets NAME...] [--rounds]

Every system runs on one thread, and is timed by the CPU time that it takes to train. The scratch folder keeps
each run's result, so a second call does only what is missing.
"""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import results
import splits

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))
from harness import processes, report  # noqa: E402

from nextwatch.training.metrics import Estimate  # noqa: E402

PEERS = {"als": "implicit ALS", "sasrec": "RecTools SASRec", "hstu": "RecTools HSTU"}
OURS = {"retrieval": "nextwatch, `--ranker none`", "both": "nextwatch, default"}
SEEDS = ("0", "1", "2")
ROUNDS = (1, 2, 4, 8)
# glibc would hand each large tensor back to the system, and the next step would fault it in again.
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


@dataclass(frozen=True)
class Measured:
    """`ndcg` has the shape (seeds, users)."""

    ndcg: np.ndarray
    seconds: float
    peak: float


def measure(options: argparse.Namespace, name: str, system: str) -> Measured:
    is_peer = system in PEERS
    runs = ("tune", *SEEDS) if is_peer else SEEDS
    if missing := [run for run in runs if not results.path(options.scratch, name, system, run).exists()]:
        python = sys.executable
        if is_peer:
            python = options.peer_python or processes.peer_environment(HERE / "requirements.txt")
        command = [python, HERE / ("peers.py" if is_peer else "ours.py"), options.scratch, name, system, *missing]
        subprocess.run(command, check=True, env=os.environ | (ENVIRONMENT if is_peer else {"OMP_NUM_THREADS": "1"}))
    read = [results.read(options.scratch, name, system, seed) for seed in SEEDS]
    ndcg = np.array([splits.ndcg(run["ranks"]) for run in read])
    return Measured(ndcg, np.mean([run["seconds"] for run in read]), read[0]["peak"])


def compare(options: argparse.Namespace, name: str) -> None:
    splits.load(options.scratch, name, "test")
    measured = {system: measure(options, name, system) for system in (*PEERS, *OURS)}
    best = max(PEERS, key=lambda peer: measured[peer].ndcg.mean())
    bar, rows = measured[best], []
    for system, own in measured.items():
        gain = Estimate.of((own.ndcg - bar.ndcg).mean(axis=0), -1)
        value, low, high = np.array([gain.value, gain.low, gain.high]) / bar.ndcg.mean()
        tuning = results.read(options.scratch, name, system, "tune")["seconds"] if system in PEERS else None
        rows.append(
            (
                (PEERS | OURS)[system],
                f"{own.ndcg.mean():.4f}",
                ", ".join(f"{seed:.4f}" for seed in own.ndcg.mean(axis=1)),
                "" if system == best else f"{value:+.0%} ({low:+.0%} to {high:+.0%})",
                f"{own.seconds:.0f} s" + (f", and {tuning:.0f} s to tune" if tuning else ""),
                report.size(own.peak),
            )
        )
    print(f"\n{name}, {bar.ndcg.shape[1]} users\n")
    report.print_table(rows, ("System", "NDCG@10", "By seed", f"Against {PEERS[best]}", "Training", "Peak memory"))

    ladder = [f"retrieval@{rounds}" for rounds in ROUNDS if options.rounds]
    for system in (*ladder, "retrieval"):
        if (own := measure(options, name, system)).ndcg.mean() >= bar.ndcg.mean():
            print(f"\n`{system}` reaches {own.ndcg.mean():.4f} in {own.seconds / bar.seconds:.2f} of that peer's time.")
            return
    print("\nRetrieval alone does not reach that peer's figure.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scratch", type=Path, required=True, metavar="DIR")
    parser.add_argument("--peer-python", type=Path, metavar="PATH", help="by default, one made in build/")
    parser.add_argument("--sets", nargs="+", choices=splits.SETS, default=splits.SETS, metavar="NAME")
    parser.add_argument("--again", action="store_true", help="forget nextwatch's results, and keep the peers'")
    parser.add_argument("--rounds", action="store_true", help="look for the fewest rounds that reach the best peer")
    options = parser.parse_args()
    for name in options.sets:
        for system in OURS if options.again else ():
            for result in (options.scratch / name).glob(f"{system}*.json"):
                result.unlink()
        compare(options, name)


if __name__ == "__main__":
    main()
