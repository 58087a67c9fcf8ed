"""The rankers' speed: four networks against torch-rechub and DeepCTR-Torch, trees against LightGBM, and the NFMs.

NEXTWATCH_DATA=FOLDER python -m benchmarks.ranking.speed [--only NAME...] [--models NAME...] [--scratch DIR]

Every side gets the same rows, sizes, batch size, learning rate and threads, and predicts clicks. The peers' numbers are
standardised for them beforehand, off the clock. nextwatch's times include that work. Validation is timed for no one.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import peers, processes, report, works
from benchmarks.harness.options import Options
from benchmarks.harness.timing import Figures
from benchmarks.ranking import sets
from benchmarks.ranking.workload import CLICKED, MODELS, USER
from nextwatch.training.scorecard import Judge

PEERS = {"rechub": "torch-rechub", "deepctr": "DeepCTR-Torch"}
REPORTED = {"nfm": 1, "xnfm": 2, "xnfm_sparse": 4}
GOAL, AUC_MARGIN = 3, 0.002


def measure(options: argparse.Namespace, name: str, work: str, models: list[str]) -> Figures:
    data = options.scratch / name
    if not (data / "workload.json").exists():
        getattr(sets, name)().save(data)
    (folder := data / work).mkdir(exist_ok=True)
    program = processes.module("ranking.ours")
    if work in PEERS:
        python = options.peer_python or peers.python("ranking")
        program = ["env", *peers.KEEP_MEMORY, *processes.module("ranking.peers", python)]
    return works.measure(f"{name}, {work}", [*program, work, data, options.seed, *models], folder)


def crosses(options: argparse.Namespace, name: str) -> None:
    ours = measure(options, name, "crosses", options.models)
    others = {peer: measure(options, name, peer, options.models) for peer in PEERS}

    def row(work: str, model: str, own: str, theirs: str, goal: float | None) -> report.Row:
        is_speed, values = own == "speed", [figures[f"{model} {theirs}"] for figures in others.values()]
        show = (lambda speed: f"{speed:,.0f}") if is_speed else report.duration
        best = max(values) if is_speed else min(values)
        title, mine, _, *verdict = report.compared(work, ours[f"{model} {own}"], best, goal, show, is_speed)
        return f"{model}: {title}", mine, *map(show, values), *verdict

    rows = [row("training rows/s", model, "speed", "speed", GOAL) for model in options.models]
    rows += [row("the same, the peer in a bare loop", model, "speed", "bare", None) for model in options.models]
    rows += [row("500 candidates", model, "latency", "latency", GOAL) for model in options.models]
    rows += [auc(options.scratch / name, model) for model in options.models if name == "kuairand"]
    rows.append(("Peak memory", *(report.size(side["peak"]) for side in (ours, *others.values())), "", "", ""))
    report.print_table(rows, (name, "nextwatch", *PEERS.values(), "Against the better", "Target", "Met"))


def auc(folder: Path, model: str) -> report.Row:
    test = np.load(folder / "test.npz")
    judge = Judge(test[USER], test[CLICKED].astype(float), test[CLICKED])
    cards = [judge.score(np.load(folder / side / f"{model}.npy")) for side in ("crosses", *PEERS)]
    gap = min((cards[0].minus(peer)["auc"] for peer in cards[1:]), key=lambda gap: gap.value)
    values = (f"{card.estimates['auc'].value:.4f}" for card in cards)
    goal = f"-{AUC_MARGIN}", report.verdict(gap.value >= -AUC_MARGIN)
    return f"{model}: AUC", *values, report.interval(gap, "+.4f"), *goal


def trees(options: argparse.Namespace) -> None:
    figures = measure(options, "kuairand", "trees", [])
    rows = [report.compared("200 trees, 500 candidates", figures["ours"], figures["theirs"], GOAL)]
    rows.append(report.alone("The largest difference in a logit", f"{figures['difference']:.1g}"))
    report.print_comparison(rows, "LightGBM's `predict`")


def nfm(options: argparse.Namespace) -> None:
    figures, rows = measure(options, "large", "inference", list(REPORTED)), []
    for name, reported in REPORTED.items():
        seconds, size = figures[f"{name} latency"], f"{figures[f'{name} bytes'] / 1e6:.0f} MB"
        rows.append((name, report.duration(seconds), f"{figures['nfm latency'] / seconds:.2f}", str(reported), size))
    report.print_table(rows, ("large", "500 candidates", "Speed over NFM's", "Reported", "Size"))


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    "kuairand": partial(crosses, name="kuairand"),
    "large": partial(crosses, name="large"),
    "trees": trees,
    "nfm": nfm,
}


def main() -> None:
    parser = Options(__doc__)
    parser.add_subset("--only", PARTS)
    parser.add_subset("--models", MODELS)
    parser.add_number("--seed", 0)
    parser.add_number("--threads", 1, "for training; nextwatch always scores on one")
    parser.add_peer_python()
    parser.add_scratch("the rows")
    parser.add_argument("--cpu-clock", action="store_true", help="count CPU time, for one thread of a busy machine")
    options = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": str(options.threads), "CPU_CLOCK": "1" * options.cpu_clock}
    for part in options.only:
        PARTS[part](options)


if __name__ == "__main__":
    main()
