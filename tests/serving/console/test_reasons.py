import numpy as np
import pytest

from nextwatch.serving.console import reasons
from nextwatch.store.features import registry


def measure(score, features, groups):
    return reasons.measure(score, features, groups, score(features), np.array([0]))


def test_a_product_is_split_into_its_factors_and_an_unread_feature_gets_none():
    features = {"a": np.array([8.0, 2]), "b": np.array([1.0, 9]), "unread": np.array([5.0, 6])}
    found = measure(lambda f: f["a"] * f["b"], features, [["a"], ["b"], ["unread"]])
    assert found.are_logarithms and np.exp(found.typical) == pytest.approx(12)
    assert np.exp(found.effects[0]) == pytest.approx([2, 1 / 3, 1])


def test_an_interaction_is_shared_and_scores_below_zero_are_added_up():
    features = {"a": np.array([1.0, 0]), "b": np.array([1.0, 0])}
    found = measure(lambda f: 8 * f["a"] * f["b"] + 2 * f["a"] - 1, features, [["a"], ["b"]])
    assert (found.are_logarithms, found.typical, found.effects.tolist()) == (False, 4, [[3, 2]])


def test_a_group_is_never_torn_apart():
    def score(features):
        assert (features["x"] ** 2 == features["x_sq"]).all()
        return 1 + features["x_sq"] * features["y"]

    x, y = np.random.default_rng(0).random((2, 100))
    found = measure(score, {"x": x, "x_sq": x**2, "y": y}, [["x", "x_sq"], ["y"]])
    assert np.exp(found.typical + found.effects.sum()) == pytest.approx(1 + x[0] ** 2 * y[0])


def test_features_from_the_same_data_are_one_group(workspace):
    groups = [
        ["impression_count", "impression_count_norm_sq"],
        ["video_clicks_30d", "video_click_rate"],
        ["duration_seconds"],
        ["channel"],
        ["channel_mean_seconds"],
    ]
    assert reasons.groups_of(registry.current(workspace.database), sum(groups, [])) == groups  # noqa: RUF017
