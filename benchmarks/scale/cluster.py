"""Models trained on Ray against those trained here, and how much the seed alone moves them.

python tests/two_nodes.py python benchmarks/scale/cluster.py
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import report

from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import applying
from nextwatch.store.workspace import Workspace
from nextwatch.training import train

SITE = SiteConfig(seed=11, users=500, videos=400, channels=40, days=10)
MODELS = (("youtube", "youtube"),)
SEEDS = (0, 1, 2, 3)
MEASURES = {("next_watch", "retriever"): ("recall@100",), ("watch_time", "ranker"): ("xauc", "rmse")}


def measures(folder: Path, engine: str, retriever: str, ranker: str, seed: int) -> dict[str, float]:
    start, settings = time.monotonic(), {"retriever.name": retriever, "ranker.name": ranker, "seed": seed}
    tables = train(Workspace(folder, engine=engine), settings).metrics
    wanted = {(table, row): names for (table, row), names in MEASURES.items() if row in tables[table]}
    figures = {name: tables[table][row][name] for (table, row), names in wanted.items() for name in names}
    report.progress(start, f"{retriever} and {ranker}, {engine}, seed {seed}:", figures)
    return figures


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as parent:
        workspace, site = applying.init(Path(parent, "site")), simulate(SITE)
        site.import_into(workspace)
        for retriever, ranker in MODELS:
            on_ray = measures(workspace.root, "ray", retriever, ranker, SEEDS[0])
            local = [measures(workspace.root, "local", retriever, ranker, seed) for seed in SEEDS]
            for name, value in on_ray.items():
                seeds = [figures[name] for figures in local]
                spread = f"{min(seeds):.4g} to {max(seeds):.4g}"
                rows.append((f"{retriever}, {ranker}", name, f"{value:.4g}", f"{seeds[0]:.4g}", spread))
    report.print_table(rows, ("Retriever, ranker", "Measure", "Ray", "Local, the same seed", "Local, four seeds"))


if __name__ == "__main__":
    main()
