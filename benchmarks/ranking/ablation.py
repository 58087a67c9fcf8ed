"""What the recency, impression and language features are each worth to the ranker, on simulated data.

python -m benchmarks.ranking.ablation

Each of five seeds makes a site with the simulator's default settings. On it, `compare` trains the default ranker with
every feature and without each group. The intervals are over the sites, so they cover the luck of training too.
"""

import numpy as np
from scipy import stats

from benchmarks.harness import sites
from benchmarks.harness.options import Options
from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import clock
from nextwatch.training import compare

GROUPS = {
    "recency": "watch_recency:*",
    "impressions": "user_video:*",
    "language": "user_language:*,video_language:*,language_match:*",
}


def measure(seed):
    with sites.workspace(simulate(SiteConfig(seed=seed), sites.END)) as workspace:
        until = clock.to_datetime(sites.END)
        return compare(workspace, without=list(GROUPS.values()), train={"seed": seed}, until=until).entries


def main():
    parser = Options(__doc__)
    parser.add_seeds(*range(101, 106))
    whole, *ablated = zip(*map(measure, parser.parse_args().seeds), strict=True)
    for metric in ("xauc", "rmse"):
        print(f"\n{metric} with every feature: {np.mean([entry.card.fit[metric].value for entry in whole]):.4f}")
        for group, entries in zip(GROUPS, ablated, strict=True):
            changes = [entry.difference[metric].value for entry in entries]
            low, high = stats.ttest_1samp(changes, 0).confidence_interval(0.95)
            print(f"  without {group:12} {np.mean(changes):+.4f}   95% interval {low:+.4f} to {high:+.4f}")


if __name__ == "__main__":
    main()
