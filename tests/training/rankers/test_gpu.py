"""Every network trains on a GPU: a real one where there is one, and else a pretend one that has its rules."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from pretend_gpu import GPU, PretendGPU

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import columns
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.models.bundle import RETRIEVABLE
from nextwatch.store.models.inputs import FIRST_TERM, NUMBERS, Inputs
from nextwatch.training import layers, networks, replicas
from nextwatch.training.candidates import Replay
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.content import Described
from nextwatch.training.rankers import RANKERS, fit_ranker
from nextwatch.training.rankers.neural import NeuralRanker
from nextwatch.training.retrievers import RETRIEVERS
from nextwatch.training.retrievers.base import RetrievalTask
from nextwatch.training.retrievers.towers import Towers
from nextwatch.training.samples import RECEIVED, SECONDS, Samples

NETWORKS = [{"name": name} for name, kind in RANKERS.items() if issubclass(kind, NeuralRanker)]
NETWORKS += [{"name": "dcn", "cross": "full"}, {"name": "youtube", "encoder": {"kind": "gru"}}]
TOWERS = [
    {"name": "youtube", "encoder": {"kind": "attention", "layers": 2}, "example_age": True},
    {"name": "youtube", "encoder": {"kind": "gru"}},
    {"name": "two_tower", "encoder": {"kind": "lstm"}, "negatives": 4},
    {"name": "two_tower", "encoder": {"kind": "mean"}, "loss": "gramian"},
]
VIDEOS = Vocabulary("abcdefghij")


@contextmanager
def on_gpu():
    """It fails unless every step was taken there."""
    with (
        mock.patch.object(networks, "device", lambda: GPU),
        mock.patch.object(replicas, "add_gradients") as steps,
        nullcontext() if torch.cuda.is_available() else PretendGPU(),
    ):
        steps.side_effect = lambda dense, sparse: places.update(weight.device.type for weight in (*dense, *sparse))
        places = set()
        yield
    assert places == {"cuda"}


def reloaded(checkpoint, folder):
    checkpoint.save(folder / "checkpoint.npz")
    return Checkpoint.load(folder / "checkpoint.npz")


@pytest.mark.parametrize("settings", NETWORKS, ids=str)
def test_a_ranker_trains_there_and_its_weights_give_the_same_logits_without_it(world, settings, tmp_path):
    model, task = RANKERS[settings["name"]].parse(settings | {"max_rounds": 1}), world().task(200)
    task = replace(task, training=replace(task.training, positions=np.arange(200, dtype=np.float32) % 3))
    with on_gpu():
        ranker, weights, _ = fit_ranker(model, task)
    with torch.no_grad():
        network = model.network(replace(task, start=reloaded(weights, tmp_path)))
        logits = network(networks.tensors(task.validation.batch))[0].numpy()
    np.testing.assert_allclose(logits, ranker.logits(task.validation.batch), atol=1e-4)
    assert network.positions.any()


def watching_in_order():
    """Each of 60 users watches five videos, of which each is the one after their last."""
    user, step = np.divmod(np.arange(300, dtype=np.int32), 5)
    before = step[:, None] + np.arange(-4, 0, dtype=np.int32)
    history = Texts(np.where(before < 0, -1, (user[:, None] + before) % 10), VIDEOS)
    times = np.arange(300) * 600_000_000
    watches = Samples(
        {
            "user_id": Texts.of(user.astype(str).tolist()),
            "video_id": Texts((user + step) % 10, VIDEOS),
            columns.REQUEST_TIME: columns.times(times),
            RECEIVED: times,
            SECONDS: np.full(300, 9.0),
            "watched_ids": history,
            "liked_ids": history[:, -2:],
            "searched": Texts(history.codes, Vocabulary("klmnopqrst")),
            "watch_gap_seconds": np.where(before < 1, np.nan, 600.0),
            "age": user * 1.0,
        }
    )
    texts = {"watched_ids": RETRIEVABLE, "liked_ids": RETRIEVABLE, "searched": "words"}
    inputs = Inputs(numbers={"age": 1, "watch_gap_seconds": 4}, texts=texts)
    about = {NUMBERS: np.arange(10, dtype=np.float32)[:, None], "tags": np.int32([[0, FIRST_TERM]] * 10)}
    content = Described(Inputs(numbers={"length": 1}, texts={"tags": "tags"}), {"tags": Vocabulary("x")}, about)
    uploaded, watched = np.zeros(10, "datetime64[us]"), Replay(watches).watched(VIDEOS)
    return RetrievalTask(watches[:250], watches[250:], inputs, VIDEOS, watched, content, uploaded, 0)


@pytest.mark.parametrize("settings", TOWERS, ids=str)
def test_a_retriever_trains_and_goes_on_there_as_on_the_processor(settings, tmp_path, monkeypatch):
    small = {"max_rounds": 1, "embedding": 8, "hidden": [8], "dropout": 0, "pretrain": "none"}
    model, task = RETRIEVERS[settings["name"]].parse(settings | small), watching_in_order()
    monkeypatch.setattr(networks, "device", lambda: torch.device("cpu"))

    def scores():
        start = reloaded(model.train(task).checkpoint, tmp_path)
        with mock.patch.object(layers, "_SPARSE_ROWS", 1):
            retriever = model.train(replace(task, validation=task.watches[:0], start=start, passes=1, by_day=True))[0]
        return retriever.user_vectors(task.validation.columns, len(task.validation)) @ retriever.videos.vectors.T

    with on_gpu():
        there = scores()
    assert np.abs(there - scores()).mean() < there.std() / 50


def test_a_batch_that_is_left_on_the_processor_fails_with_a_remedy(monkeypatch):
    monkeypatch.setattr(Towers, "place_all", lambda self, batch: batch)
    with pytest.raises(NextwatchError, match=r"on the GPU failed: .*same device.*CUDA_VISIBLE_DEVICES"), on_gpu():
        RETRIEVERS["youtube"](name="youtube", pretrain="none").train(watching_in_order())
