"""What each of the retriever's choices is worth, on validation data.

NEXTWATCH_DATA=FOLDER python -m benchmarks.retrieval.choices [--sets NAME...] [--only NAME...] [--scratch DIR]

A set's features are joined once, and every variant is tuned on the same watches and judged on those held out.
On the simulator, each user's top ten at the end of the log are also valued by the truth.
"""

import time
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.harness import sites
from benchmarks.harness.options import Options
from benchmarks.harness.sites import END
from benchmarks.harness.works import kept
from benchmarks.retrieval import splits
from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.ingest import import_rows
from nextwatch.store.specs import digest
from nextwatch.store.workspace import Workspace
from nextwatch.training.dataset import Dataset
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrievers import RETRIEVERS
from nextwatch.training.settings import TrainSettings, choose

TWO_TOWER = {"name": "two_tower"}
# Each is compared with the first of its retriever.
CHOICES = {
    "youtube": {},
    "mean": {"encoder": {"kind": "mean"}},
    "gru": {"encoder": {"kind": "gru"}},
    "lstm": {"encoder": {"kind": "lstm"}},
    "no-gaps": {"encoder": {"read_gaps": False}},
    "no-pretraining": {"pretrain": "none"},
    "word2vec": {"pretrain": "word2vec"},
    "no-content": {"content": False},
    "example-age": {"example_age": True},
    "no-upload": {"days_since_upload": False},
    "balance": {"balance": 1},
    "reward": {"reward": "seconds"},
    "no-logq": {"logq": False},
    "two_tower": TWO_TOWER,
    "two_tower-no-logq": TWO_TOWER | {"logq": False},
    "two_tower-gramian": TWO_TOWER | {"loss": "gramian"},
    "two_tower-uniform": TWO_TOWER | {"negatives": 128},
    "two_tower-warm": TWO_TOWER | {"temperature": 0.2},
}
SETS = {
    "movielens-100k": "youtube mean gru no-gaps no-pretraining word2vec no-content example-age balance no-logq "
    "two_tower two_tower-no-logq two_tower-gramian",
    "movielens-small": "youtube two_tower two_tower-no-logq",
    "simulator": "youtube mean example-age no-upload reward two_tower two_tower-no-logq two_tower-gramian",
    "simulator-large": "two_tower two_tower-no-logq",
}
SITES = {"simulator": {}, "simulator-large": {"users": 4000, "videos": 20_000, "channels": 3000}}


class Trial:
    def __init__(self, scratch: Path, name: str, workspace: Workspace) -> None:
        self.site = simulate(SiteConfig(seed=101, **SITES[name]), END) if name in SITES else None
        if self.site:
            self.site.import_into(workspace)
        else:
            split = splits.load(scratch, name, "test")
            import_rows(workspace, "videos", split.videos)
            import_rows(workspace, "events", split.past)
        self.data = Dataset(FeatureStore(workspace), TrainSettings.parse({"split": {"test": 0}}), END)
        self.trainer = RetrievalTrainer(self.data)

    def measure(self, model) -> dict:
        start = time.process_time()
        retriever = self.trainer.tune(model).retriever
        seconds, held_out = time.process_time() - start, self.trainer.held_out
        found = self.data.replay.retrieve(retriever, held_out, splits.K)[1]
        gains = found @ (1 / np.log2(np.arange(splits.K) + 2))
        result = {"seconds": seconds, "users": held_out.texts("user_id").codes.tolist(), "gains": gains.tolist()}
        return result | {"truth": self.truth(self.site, retriever) if self.site else None}

    def truth(self, site, retriever) -> float:
        watches = self.data.watches
        asking = watches[np.unique(watches.texts("user_id").codes, return_index=True)[1]]
        asking |= {columns.REQUEST_TIME: columns.times(END)}
        asking |= self.data.features(self.data.retrieval, asking)
        top = self.data.replay.retrieve(retriever, asking, splits.K)[0]
        users = asking.texts("user_id").decode().repeat(splits.K).tolist()
        return float(site.site.truth(users, top.decode().ravel().tolist(), END)[1].mean())


def report(choice: str, result: dict, base: dict) -> None:
    """The interval is paired, at 95%, and treats a user's watches as one cluster."""
    gains, users = np.array(result["gains"]), np.array(result["users"])
    change = gains - base["gains"]
    margin = 1.96 * np.linalg.norm(np.bincount(users, change - change.mean())) / len(users)
    truth = f"  true seconds {result['truth']:.1f}" if result["truth"] else ""
    figures = f"NDCG@10 {gains.mean():.4f} ({change.mean():+.4f} ± {margin:.4f})  recall@10 {np.mean(gains > 0):.3f}"
    print(f"  {choice:20}{figures}{truth}  {result['seconds']:.0f} CPU-s", flush=True)


def compare(scratch: Path, name: str, choices: list[str]) -> None:
    print(name)
    with sites.workspace() as workspace:
        trial, bases = cache(lambda: Trial(scratch, name, workspace)), {}
        for choice in choices:
            model = choose("retriever", RETRIEVERS, CHOICES[choice])
            path = scratch / "choices" / f"{name}-{digest(model.model_dump())}.json"
            result = kept(path, partial(lambda model: trial().measure(model), model))
            report(choice, result, bases.setdefault(model.name, result))


def main() -> None:
    parser = Options(__doc__)
    parser.add_subset("--sets", SETS)
    parser.add_argument("--only", nargs="+", choices=CHOICES, metavar="NAME", help=", ".join(CHOICES))
    parser.add_scratch("each variant's result")
    options = parser.parse_args()
    for name in options.sets:
        compare(options.scratch, name, options.only or SETS[name].split())


if __name__ == "__main__":
    main()
