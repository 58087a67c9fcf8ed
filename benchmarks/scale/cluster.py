"""Models trained on Ray against those trained here, and how much the seed alone moves them.

python tests/two_nodes.py python -m benchmarks.scale.cluster
"""

import time
from pathlib import Path

from benchmarks.harness import report, sites
from benchmarks.harness.options import Options
from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store.workspace import Workspace
from nextwatch.training import train

SITE = SiteConfig(seed=11, users=500, videos=400, channels=40, days=10)
SEEDS = (0, 1, 2, 3)
MEASURES = {("next_watch", "retriever"): ("recall@100",), ("watch_time", "ranker"): ("xauc", "rmse")}


def measures(folder: Path, engine: str, seed: int) -> dict[str, float]:
    start = time.monotonic()
    tables = train(Workspace(folder, engine=engine), {"seed": seed}).metrics
    figures = {name: tables[table][row][name] for (table, row), names in MEASURES.items() for name in names}
    report.progress(start, f"{engine}, seed {seed}:", figures)
    return figures


def main() -> None:
    Options(__doc__).parse_args()
    with sites.workspace(simulate(SITE)) as workspace:
        on_ray = measures(workspace.root, "ray", SEEDS[0])
        local = [measures(workspace.root, "local", seed) for seed in SEEDS]
    rows = []
    for name, value in on_ray.items():
        seeds = [figures[name] for figures in local]
        rows.append((name, f"{value:.4g}", f"{seeds[0]:.4g}", f"{min(seeds):.4g} to {max(seeds):.4g}"))
    report.print_table(rows, ("Measure", "Ray", "Local, the same seed", "Local, four seeds"))


if __name__ == "__main__":
    main()
