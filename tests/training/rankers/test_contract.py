"""What every ranker must do. A registered one is under these tests with no further line."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models import runtimes
from nextwatch.store.models.inputs import FIRST_TERM, UNKNOWN
from nextwatch.store.models.stages import Ranker, StageSpec
from nextwatch.training import networks
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.rankers import RANKERS, fit_ranker
from nextwatch.training.rankers.neural import NeuralRanker

QUICK = {"batch_size": 128, "learning_rate": 0.01, "table_rate": 0.05, "max_rounds": 10}
VARIANTS = [{"name": "dcn", "cross": "full"}, {"name": "youtube", "encoder": {"kind": "attention"}}]
SETTINGS = [{"name": name} for name in RANKERS] + VARIANTS


def model_of(settings):
    kind = RANKERS[settings["name"]]
    return kind.parse(settings | (QUICK if issubclass(kind, NeuralRanker) else {}))


@pytest.fixture(scope="module", params=SETTINGS, ids=lambda settings: "-".join(map(str, settings.values())))
def model(request):
    return model_of(request.param)


@pytest.fixture(scope="module")
def fitted(model, world):
    return fit_ranker(model, world().task())


def test_it_learns_the_truth_and_is_calibrated(fitted, world):
    batch = world().rows(3000, 2).batch
    predicted, true = fitted.ranker.predict_batch(batch), world().seconds(batch)
    assert np.corrcoef(predicted.expected, true)[0, 1] > 0.85
    assert predicted.expected.sum() / true.sum() == pytest.approx(1, abs=0.06)
    assert predicted.chances["click"].mean() == pytest.approx(world().click_chance(batch).mean(), abs=0.03)
    assert np.array_equal(predicted.score, predicted.expected)


def test_unknown_terms_an_empty_history_and_absurd_numbers_give_positive_seconds(fitted):
    numbers = np.array([[np.nan] * 3, [np.inf] * 3, [-np.inf] * 3, [0] * 3], np.float32)
    terms = np.array([[0], [UNKNOWN], [0], [UNKNOWN]], np.int32)
    batch = {"numbers": numbers, "surface": terms, "video_id": terms, "watched_ids": terms}
    expected = fitted.ranker.predict_batch(batch).expected
    assert ((expected > 0) & (expected < 1000)).all()


def test_a_row_scores_the_same_alone_in_a_batch_and_however_it_is_padded(fitted, world):
    rows = world().rows(500, 3)
    shared = rows.batch | {name: rows.batch[name][:1] for name in ("surface", "watched_ids")}
    padded = rows[:1].batch | {"watched_ids": np.pad(rows.batch["watched_ids"][:1], [(0, 0), (46, 0)])}
    first = [fitted.ranker.predict_batch(batch).expected[0] for batch in (rows[:1].batch, rows.batch, shared, padded)]
    assert first == pytest.approx([first[0]] * 4, rel=1e-4)


def test_its_stored_form_scores_the_same(fitted, world):
    ranker, batch = fitted.ranker, world().rows(50, 4).batch
    read = Ranker(StageSpec.model_validate_json(ranker.spec.model_dump_json()), ranker.model, ranker.vocabularies)
    assert np.array_equal(read.predict_batch(batch).expected, ranker.predict_batch(batch).expected)
    assert len(read.predict({}, 0).score) == 0


def test_it_trains_on_a_few_rows_with_nothing_held_out(model, world):
    task = replace(world().task(30), validation=world().rows(0, 0), predicts_seconds=False)
    task = replace(task, training=replace(task.training, labels=task.training.clicked.astype(np.float32)))
    quick = model.model_copy(update={"max_rounds": 1})
    chances = fit_ranker(quick, task).ranker.predict_batch(task.training.batch).expected
    assert chances.mean() == pytest.approx(task.training.clicked.mean(), abs=0.01)
    assert chances.max() < 1


def test_a_network_goes_on_from_its_weights_though_its_terms_have_moved(model, fitted, world, tmp_path):
    if fitted.weights is None:
        pytest.skip("Trees are always trained from nothing.")
    fitted.weights.save(tmp_path / "weights.npz")
    task, batch = world().task(), world().rows(50, 5).batch
    grown = task.vocabularies | {"ranking/video_id": Vocabulary("zabcdefghij")}
    network = model.network(replace(task, vocabularies=grown, start=Checkpoint.load(tmp_path / "weights.npz")))
    moved = batch | {name: batch[name] + (batch[name] >= FIRST_TERM) for name in ("video_id", "watched_ids")}
    with torch.no_grad():
        logits = network.train()(networks.tensors(moved))[0].numpy()
    np.testing.assert_allclose(logits, runtimes.load("onnx", fitted.ranker.model)(batch)[0], atol=1e-4)
