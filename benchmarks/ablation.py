"""What the recency, impression and language features are each worth to the ranker, on simulated data.

python benchmarks/ablation.py

Each of five seeds makes a site with the simulator's default settings. On it, the default ranker is
trained with every feature and without each group, on the same samples, and tested on the same later rows.
"""

import tempfile

import pandas as pd
from scipy import stats

from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import applying, clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.ingest import import_rows
from nextwatch.training import evaluation
from nextwatch.training.dataset import Dataset
from nextwatch.training.rankers import RANKERS
from nextwatch.training.ranking import ranking_samples, train_ranker
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrievers import RETRIEVERS
from nextwatch.training.settings import TrainSettings, choose

SEEDS = range(101, 106)
END = 1_750_000_000 * clock.SECOND
GROUPS = {
    "nothing": [],
    "recency": ["watch_recency:*"],
    "impressions": ["user_video:*"],
    "language": ["user_language:*", "video_language:*", "language_match:*"],
}


def measure(seed, folder):
    workspace, site = applying.init(folder), simulate(SiteConfig(seed=seed), END)
    for table in ("videos", "users", "events"):
        import_rows(workspace, table, getattr(site, table))
    data = Dataset(FeatureStore(workspace), TrainSettings(seed=seed), END)
    periods, retrieval, first = data.periods, RetrievalTrainer(data), choose("retriever", RETRIEVERS, {})
    tuned = retrieval.tune(first)
    retriever, early, plan = tuned.retriever, retrieval.early(first, tuned), data.ranking([])
    training = ranking_samples(data, plan, early, periods.ranker, periods.validation, held_out=False)
    validation = ranking_samples(data, plan, retriever, periods.validation, periods.test, held_out=True)
    for group, patterns in GROUPS.items():
        ranker = train_ranker(data, choose("ranker", RANKERS, {}), data.ranking(patterns), training, validation)
        yield {"seed": seed, "without": group} | evaluation.impressions(data, plan, retriever, ranker)["ranker"]


if __name__ == "__main__":
    rows = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as scratch:
            rows += measure(seed, scratch)
    for metric in ("xauc", "rmse"):
        by_seed = pd.DataFrame(rows).pivot(index="seed", columns="without", values=metric)
        print(f"\n{metric} with every feature: {by_seed.nothing.mean():.4f}")
        for group in list(GROUPS)[1:]:
            low, high = stats.ttest_rel(by_seed[group], by_seed.nothing).confidence_interval(0.95)
            print(f"  without {group:12} {(low + high) / 2:+.4f}   95% interval {low:+.4f} to {high:+.4f}")
