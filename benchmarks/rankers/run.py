"""The rankers' speed: four networks against torch-rechub and DeepCTR-Torch, trees against LightGBM, and the NFMs.

NEXTWATCH_DATA=FOLDER python benchmarks/rankers/run.py --scratch DIR [--only PART...] [--models NAME...] [--keep-peers]

Every side gets the same rows, sizes, batch size, learning rate and threads, and predicts clicks. The peers' numbers are
standardised for them beforehand, off the clock. nextwatch's times include that work. Validation is timed for no one.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))
from harness import processes, report, works  # noqa: E402
from harness.timing import Figures  # noqa: E402
from workload import CLICKED, MODELS, USER  # noqa: E402

from nextwatch.training.scorecard import Judge  # noqa: E402

PARTS = ("kuairand", "large", "trees", "nfm")
PEERS = {"rechub": "torch-rechub", "deepctr": "DeepCTR-Torch"}
REPORTED = {"nfm": 1, "xnfm": 2, "xnfm_sparse": 4}
GOAL, AUC_MARGIN = 3, 0.002
# glibc would hand each large tensor back to the system, and the next step would fault it in again.
PEER_ENVIRONMENT = ["MALLOC_MMAP_THRESHOLD_=4000000000", "MALLOC_TRIM_THRESHOLD_=4000000000"]


def measure(options: argparse.Namespace, name: str, work: str, models: list[str]) -> Figures:
    data = options.scratch / name
    if not (data / "workload.json").exists():
        import sets

        getattr(sets, name)().save(data)
    (folder := data / work).mkdir(exist_ok=True)
    program = [sys.executable, HERE / "ours.py"]
    if work in PEERS:
        if options.keep_peers and (folder / "figures.json").exists():
            kept = json.loads((folder / "figures.json").read_text())
            if all(f"{model} speed" in kept for model in models):
                return kept
        options.peer_python = options.peer_python or processes.peer_environment(HERE / "requirements.txt")
        program = ["env", *PEER_ENVIRONMENT, options.peer_python, HERE / "peers.py"]
    return works.measure(f"{name}, {work}", [*program, work, data, options.seed, *models], folder)


def crosses(options: argparse.Namespace, name: str) -> None:
    ours = measure(options, name, "crosses", options.models)
    peers = {peer: measure(options, name, peer, options.models) for peer in PEERS}

    def row(work: str, model: str, own: str, theirs: str, goal: float | None) -> report.Row:
        is_speed, values = own == "speed", [figures[f"{model} {theirs}"] for figures in peers.values()]
        show = (lambda speed: f"{speed:,.0f}") if is_speed else report.duration
        best = max(values) if is_speed else min(values)
        title, mine, _, *verdict = report.compared(work, ours[f"{model} {own}"], best, goal, show, is_speed)
        return f"{model}: {title}", mine, *map(show, values), *verdict

    rows = [row("training rows/s", model, "speed", "speed", GOAL) for model in options.models]
    rows += [row("the same, the peer in a bare loop", model, "speed", "bare", None) for model in options.models]
    rows += [row("500 candidates", model, "latency", "latency", GOAL) for model in options.models]
    rows += [auc(options.scratch / name, model) for model in options.models if name == "kuairand"]
    rows.append(("Peak memory", *(report.size(side["peak"]) for side in (ours, *peers.values())), "", "", ""))
    print()
    report.print_table(rows, (name, "nextwatch", *PEERS.values(), "Against the better", "Target", "Met"))


def auc(folder: Path, model: str) -> report.Row:
    test = np.load(folder / "test.npz")
    judge = Judge(test[USER], test[CLICKED].astype(float), test[CLICKED])
    cards = [judge.score(np.load(folder / side / f"{model}.npy")) for side in ("crosses", *PEERS)]
    gap = min((cards[0].minus(peer)["auc"] for peer in cards[1:]), key=lambda gap: gap.value)
    values = (f"{card.estimates['auc'].value:.4f}" for card in cards)
    goal = report.alone("", "", f"-{AUC_MARGIN}", gap.value >= -AUC_MARGIN)[-2:]
    return f"{model}: AUC", *values, f"{gap.value:+.4f} ({gap.low:+.4f} to {gap.high:+.4f})", *goal


def trees(options: argparse.Namespace) -> None:
    figures = measure(options, "kuairand", "trees", [])
    rows = [report.compared("200 trees, 500 candidates", figures["ours"], figures["theirs"], GOAL)]
    rows.append(report.alone("The largest difference in a logit", f"{figures['difference']:.1g}"))
    print()
    report.print_comparison(rows, "LightGBM's `predict`")


def nfm(options: argparse.Namespace) -> None:
    figures, rows = measure(options, "large", "inference", list(REPORTED)), []
    for name, reported in REPORTED.items():
        seconds, size = figures[f"{name} latency"], f"{figures[f'{name} bytes'] / 1e6:.0f} MB"
        rows.append((name, report.duration(seconds), f"{figures['nfm latency'] / seconds:.2f}", str(reported), size))
    print()
    report.print_table(rows, ("large", "500 candidates", "Speed over NFM's", "Reported", "Size"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scratch", type=lambda text: Path(text).resolve(), required=True, metavar="DIR")
    parser.add_argument("--peer-python", type=Path, metavar="PATH", help="by default, one made in build/")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1, help="for training; nextwatch always scores on one")
    parser.add_argument("--keep-peers", action="store_true", help="reuse the peers' last figures, while tuning")
    parser.add_argument("--cpu-clock", action="store_true", help="count CPU time, for one thread of a busy machine")
    options = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": str(options.threads), "CPU_CLOCK": "1" * options.cpu_clock}
    for part in options.only:
        {"trees": trees, "nfm": nfm}.get(part, lambda options, part=part: crosses(options, part))(options)


if __name__ == "__main__":
    main()
