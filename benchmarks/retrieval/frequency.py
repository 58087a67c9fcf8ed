"""The simulation of streaming frequency estimation in Yi et al. (2019). It draws docs/benchmarks/frequency.png.

python -m benchmarks.retrieval.frequency
"""

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.harness.options import Options
from benchmarks.harness.processes import ROOT
from benchmarks.harness.report import print_table
from nextwatch.training.frequency import StreamingFrequency

ITEMS, BATCH, BUCKETS, INITIAL_GAP = 1000, 128, 5000, 100
STEPS, REVERSED_AT, EVERY = 20_000, 10_000, 50
# Each panel's curves, as (rate, hashes).
PANELS = {
    "By rate, with one hash": [(0.1, 1), (0.03, 1), (0.01, 1)],
    "By hashes, in the same memory": [(0.01, 1), (0.01, 2), (0.01, 4)],
}


def draw(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Distinct items, each with exactly its chance: systematic sampling in a random order."""
    order = rng.permutation(ITEMS)
    return order[np.cumsum(chances[order]).searchsorted(rng.random() + np.arange(BATCH)).clip(max=ITEMS - 1)]


def simulate() -> dict[tuple[float, int], list[float]]:
    rng, items = np.random.default_rng(0), np.arange(ITEMS)
    chances = BATCH * items**2 / (items**2).sum()
    errors = {curve: [] for curves in PANELS.values() for curve in curves}
    estimators = {(rate, hashes): StreamingFrequency(BUCKETS, hashes, rate, INITIAL_GAP) for rate, hashes in errors}
    for step in range(STEPS):
        if step == REVERSED_AT:
            chances = chances[::-1]
        batch = draw(chances, rng)
        for curve, estimator in estimators.items():
            estimator.update(batch)
            if step % EVERY == 0:
                errors[curve].append(np.abs(estimator.probability(items) - chances).sum() / (2 * BATCH))
    return errors


def main() -> None:
    Options(__doc__).parse_args()
    errors = simulate()
    rows = (
        (str(rate), str(hashes), f"{curve[(REVERSED_AT + 1000) // EVERY]:.3f}", f"{curve[-1]:.3f}")
        for (rate, hashes), curve in errors.items()
    )
    print_table(rows, ("Rate", "Hashes", "Error 1,000 steps after the change", "Error at the end"))

    figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    for panel, (title, curves) in zip(panels, PANELS.items(), strict=True):
        for rate, hashes in curves:
            panel.plot(range(0, STEPS, EVERY), errors[rate, hashes], label=f"rate {rate}, hashes {hashes}")
        panel.set(title=title, xlabel="Step", ylim=(0, 0.8), xticks=range(0, STEPS + 1, 5000))
        panel.legend(frameon=False, fontsize="small")
    panels[0].set_ylabel("Error")
    figure.savefig(ROOT / "docs/benchmarks/frequency.png", dpi=100)


if __name__ == "__main__":
    main()
