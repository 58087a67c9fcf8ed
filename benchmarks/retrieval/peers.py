"""RecTools' SASRec and HSTU, and implicit's ALS. It runs in the peers' own environment.

python -m benchmarks.retrieval.peers SCRATCH SET SYSTEM RUN...

The run `tune` chooses settings and epochs on the validation watch. Any other run is a seed, and fits with those
on everything but the test watch.
"""

import itertools
import logging
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from implicit.als import AlternatingLeastSquares
from pytorch_lightning import seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.dataset.context import get_context
from rectools.models import HSTUModel, ImplicitALSWrapperModel, SASRecModel
from rectools.models.nn.transformers.lightning import TransformerLightningModule

from benchmarks.harness.timing import cpu_seconds
from benchmarks.retrieval import results, splits

NAMES = {"user_id": Columns.User, "video_id": Columns.Item, "timestamp": Columns.Datetime}
EPOCHS_A_CHECK, PATIENCE, MAX_EPOCHS = 2, 3, 60

ALS_GRID = [
    {"factors": factors, "regularization": regularization, "alpha": alpha}
    for factors, regularization, alpha in itertools.product((32, 64, 128), (3, 10, 20), (1, 3))
]


class WithoutPadding(TransformerLightningModule):
    """RecTools' own softmax loss, without the logits of padding that it would compute and ignore. Only time differs."""

    def training_step(self, batch, batch_idx):
        real, model = batch["y"] != 0, self.torch_model
        items = model.item_model.get_all_embeddings()
        logits = model.similarity_module(model.encode_sessions(batch, items)[real], items)
        return torch.nn.functional.cross_entropy(logits / self.logits_t, batch["y"][real])


def transformer(system: str, **settings):
    sizes = {"n_factors": 64, "n_blocks": 2, "n_heads": 1, "session_max_len": 100, "batch_size": 32, "lr": 0.005}
    settings = sizes | {"lightning_module_type": WithoutPadding} | settings
    if system == "sasrec":
        return SASRecModel(**settings)
    # HSTU compares by cosine, which needs a temperature.
    return HSTUModel(**{"lightning_module_kwargs": {"logits_t": 0.05}} | settings)


def als(seed: int, **settings):
    return ImplicitALSWrapperModel(AlternatingLeastSquares(**settings, random_state=seed, num_threads=1))


def dataset(split: splits.Split, system: str) -> Dataset:
    """The transformers are given the genres, as nextwatch is."""
    watches = split.past.rename(columns=NAMES).assign(**{Columns.Weight: 1.0})
    if system == "als":
        return Dataset.construct(watches)
    tags = split.videos[split.videos.video_id.isin(split.past.video_id)].explode("tags").dropna()
    genres = pd.DataFrame({"id": tags.video_id, "feature": "genre", "value": tags.tags})
    return Dataset.construct(watches, item_features_df=genres, cat_item_features=["genre"])


def ranks(model, data: Dataset, split: splits.Split) -> list[int | None]:
    """HSTU is told when the watch to predict happened, which it asks for."""
    context = get_context(split.target.rename(columns=NAMES)) if model.require_recommend_context else None
    found = model.recommend(split.target.user_id.to_numpy(), data, splits.K, filter_viewed=True, context=context)
    return split.ranks(found.groupby(Columns.User)[Columns.Item].agg(list).to_dict())


def tune(split: splits.Split, system: str) -> dict:
    data, tried = dataset(split, system), []

    def judge(model, settings: dict) -> None:
        tried.append({"settings": settings, "ndcg": splits.ndcg(ranks(model, data, split)).mean()})
        print(system, tried[-1], f"{time.process_time():.0f} s", file=sys.stderr)

    if system == "als":
        for settings in ALS_GRID:
            judge(als(0, **settings).fit(data), settings)
    else:
        seed_everything(0)
        model = transformer(system)
        for epochs in range(EPOCHS_A_CHECK, MAX_EPOCHS + 1, EPOCHS_A_CHECK):
            judge(model.fit_partial(data, EPOCHS_A_CHECK, EPOCHS_A_CHECK), {"epochs": epochs})
            if len(tried) - np.argmax([trial["ndcg"] for trial in tried]) > PATIENCE:
                break
    return max(tried, key=lambda trial: trial["ndcg"]) | {"tried": tried}


def fit(split: splits.Split, system: str, seed: int, settings: dict) -> dict:
    seed_everything(seed)
    data, model = dataset(split, system), als(seed, **settings) if system == "als" else transformer(system, **settings)
    return {"seconds": cpu_seconds(model.fit, data), "ranks": ranks(model, data, split)}


def main(scratch: Path, name: str, system: str, run: str) -> None:
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    if run == "tune":
        start = time.process_time()
        result = tune(splits.load(scratch, name, "validation"), system) | {"seconds": time.process_time() - start}
    else:
        settings = results.read(scratch, name, system, "tune")["settings"]
        result = fit(splits.load(scratch, name, "test"), system, int(run), settings)
    results.write(scratch, name, system, run, result)


if __name__ == "__main__":
    scratch, name, system, *runs = sys.argv[1:]
    for run in runs:
        main(Path(scratch), name, system, run)
