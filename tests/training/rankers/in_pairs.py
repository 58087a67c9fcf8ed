"""What test_replicas.py runs in a network namespace: python in_pairs.py FOLDER WORKSPACE.

It trains each kind of network in one process and then in two, and leaves what each predicts in FOLDER.
"""

import multiprocessing
import pickle
import shutil
import sys
from pathlib import Path
from unittest import mock

import torch

from nextwatch.store import clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.workspace import Workspace
from nextwatch.training import cluster
from nextwatch.training.dataset import Dataset
from nextwatch.training.rankers import RANKERS, fit_ranker
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrievers import RETRIEVERS
from nextwatch.training.settings import TrainSettings

RETRIEVER_SETTINGS = {"max_rounds": 1, "round_watches": 1, "dropout": 0, "pretrain": "none", "embedding": 16}


def retrieval_task(folder):
    data = Dataset(FeatureStore(Workspace(folder)), TrainSettings(), clock.now())
    with mock.patch.object(cluster, "train", side_effect=InterruptedError) as train:
        try:
            RetrievalTrainer(data).tune(None)
        except InterruptedError:
            return pickle.loads(pickle.dumps(train.call_args.args[1]))


def train_all(folder, ranking, retrieval, number):
    if number is not None:
        torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=number, world_size=2)
    ranker = fit_ranker(RANKERS["youtube"](name="youtube", max_rounds=2), ranking).ranker
    found = {"ranker": ranker.predict_batch(ranking.validation.batch).expected}
    for name in ("youtube", "two_tower"):
        found[f"{name} retriever"] = (
            RETRIEVERS[name](name=name, **RETRIEVER_SETTINGS).train(retrieval).retriever.videos.vectors
        )
    (folder / ("alone" if number is None else str(number))).write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    torch.set_num_threads(1)
    folder = Path(sys.argv[1])
    tasks = pickle.loads((folder / "task").read_bytes()), retrieval_task(shutil.copytree(sys.argv[2], folder / "site"))
    train_all(folder, *tasks, None)
    pair = [multiprocessing.get_context("fork").Process(target=train_all, args=(folder, *tasks, n)) for n in (0, 1)]
    for process in pair:
        process.start()
    for process in pair:
        process.join()
    sys.exit(any(process.exitcode for process in pair))
