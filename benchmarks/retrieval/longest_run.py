"""How long the default retriever could take on a log of MovieLens 1M's shape, and what a user vector costs.

python -m benchmarks.retrieval.longest_run

The log is synthetic and says nothing of quality. Two short rounds are timed, and the longest run that the default
settings allow is worked out from them.
"""

import time
from unittest import mock

import numpy as np
import pyarrow as pa

from benchmarks.harness import sites
from benchmarks.harness.options import Options
from benchmarks.harness.timing import cpu_seconds
from nextwatch.store import clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace
from nextwatch.training.dataset import Dataset
from nextwatch.training.retrieval import FINAL_PASSES, RetrievalTrainer
from nextwatch.training.retrievers import RETRIEVERS
from nextwatch.training.retrievers.examples import Validation
from nextwatch.training.settings import TrainSettings, choose

USERS, VIDEOS, WATCHES_A_USER = 6040, 3416, 165
SHORT_ROUND = 51_200


def watches() -> pa.Table:
    random = np.random.default_rng(0)
    lengths = random.lognormal(0, 1.1, USERS)
    users = np.repeat(np.arange(USERS), 20 + (lengths / lengths.mean() * (WATCHES_A_USER - 20)).astype(int))
    shares = 1 / (np.arange(VIDEOS) + 100)
    videos = random.choice(VIDEOS, len(users), p=shares / shares.sum())
    seconds = 956_700_000 + random.integers(1, 60, len(users)).cumsum()
    return pa.table({"user_id": users, "video_id": videos, "timestamp": seconds})


def measure(workspace: Workspace) -> None:
    import_rows(workspace, "events", watches())
    validate, marks = Validation.__call__, []

    def timed(validation: Validation) -> float:
        marks.append(time.process_time())
        loss = validate(validation)
        marks.append(time.process_time())
        return loss

    start = time.process_time()
    trainer = RetrievalTrainer(Dataset(FeatureStore(workspace), TrainSettings(), clock.now()))
    default = choose("retriever", RETRIEVERS, {})
    with mock.patch.object(Validation, "__call__", timed):
        tuned = trainer.tune(default.model_copy(update={"round_watches": SHORT_ROUND, "max_rounds": 2}))
    _, a_round, a_validation = np.diff(marks)
    setting_up = time.process_time() - start - 2 * (a_round + a_validation)
    most = default.max_rounds * default.round_watches + FINAL_PASSES * len(trainer.watches)
    longest = 2 * setting_up + most / SHORT_ROUND * a_round + default.max_rounds * a_validation
    print(f"{len(trainer.watches):,} watches; the network is {tuned.checkpoint.shape}")
    print(f"CPU-s: setting up {setting_up:.0f}, {SHORT_ROUND:,} watches {a_round:.1f}, a validation {a_validation:.1f}")
    print(f"The longest run, of {most:,} watches: {longest / 60:.0f} CPU-minutes")

    one = trainer.watches[-1:].columns
    times = [cpu_seconds(tuned.retriever.user_vectors, one, 1) for _ in range(500)]
    print(f"A user vector: {np.median(times) * 1000:.2f} CPU-ms")


def main() -> None:
    Options(__doc__).parse_args()
    with sites.workspace() as workspace:
        measure(workspace)


if __name__ == "__main__":
    main()
