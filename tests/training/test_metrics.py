from itertools import combinations

import numpy as np
import pytest

from nextwatch.training.metrics import label_metrics, rank_metrics, xauc


@pytest.mark.parametrize("seed", range(10))
def test_xauc_equals_counting_every_pair(seed):
    actual, predicted = np.random.default_rng(seed).integers(0, 5, (2, 30))
    pairs = [(i, j) for i, j in combinations(range(30), 2) if actual[i] != actual[j]]
    agreement = [np.sign(actual[i] - actual[j]) * np.sign(predicted[i] - predicted[j]) for i, j in pairs]
    assert xauc(actual, predicted) == pytest.approx(0.5 + np.mean(agreement) / 2)


def test_equal_scores_give_a_half_in_either_order():
    assert xauc(np.array([1, 0]), np.ones(2)) == xauc(np.array([0, 1]), np.ones(2)) == 0.5


def test_one_label_gives_no_xauc():
    assert xauc(np.zeros(3), np.arange(3)) is None


def test_label_metrics_by_hand():
    measured = label_metrics(np.array([0, 10, 20.0]), np.array([3, 14, 13.0]), np.array([0, 1, 1]))
    rmse = ((9 + 16 + 49) / 3) ** 0.5
    assert measured == pytest.approx({"xauc": 2 / 3, "click_auc": 1, "rmse": rmse, "predicted_over_actual": 1})


def test_rank_metrics_by_hand():
    measured = rank_metrics(np.array([0, 2, 10, np.inf]), np.array([10, np.nan, 20, 70]))
    assert measured == pytest.approx({"ndcg@10": 1.5 / 4, "recall@10": 0.5, "recall@100": 0.75, "seconds@10": 0.1})
