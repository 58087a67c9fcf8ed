"""Next-watch NDCG@10 on two MovieLens sets, against RecTools' SASRec and HSTU and implicit's ALS.

NEXTWATCH_DATA=FOLDER python -m benchmarks.retrieval.run [--sets NAME...] [--rounds] [--scratch DIR] [--again]

Every system runs on one thread, and is timed by the CPU time that it takes to train. The scratch folder keeps
each run's result, so a second call does only what is missing.
"""

import argparse
import subprocess
from dataclasses import dataclass

import numpy as np

from benchmarks.harness import peers, processes, report
from benchmarks.harness.options import Options
from benchmarks.retrieval import results, splits
from nextwatch.training.metrics import Estimate

PEERS = {"als": "implicit ALS", "sasrec": "RecTools SASRec", "hstu": "RecTools HSTU"}
OURS = {"retrieval": "nextwatch, `--ranker none`", "both": "nextwatch, default"}
SEEDS = ("0", "1", "2")
ROUNDS = (1, 2, 4, 8)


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
        program = processes.module("retrieval.ours")
        if is_peer:
            python = options.peer_python or peers.python("retrieval")
            program = [*peers.KEEP_MEMORY, *processes.module("retrieval.peers", python)]
        subprocess.run(["env", "OMP_NUM_THREADS=1", *program, options.scratch, name, system, *missing], check=True)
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
            print(f"`{system}` reaches {own.ndcg.mean():.4f} in {own.seconds / bar.seconds:.2f} of that peer's time.")
            return
    print("Retrieval alone does not reach that peer's figure.")


def main() -> None:
    parser = Options(__doc__)
    parser.add_subset("--sets", splits.SETS)
    parser.add_peer_python()
    parser.add_scratch("each run's result")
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
