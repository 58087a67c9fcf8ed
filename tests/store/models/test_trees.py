import lightgbm
import numpy as np
import pytest

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.trees import Forest


def rows(seed, count):
    """Numbers with missing values, without any, and with few levels; then two categories, one past 32 values."""
    random = np.random.default_rng(seed)
    matrix = np.c_[random.normal(size=(count, 3)), random.integers(-1, (2, 4, 70), (count, 3))].astype(np.float32)
    matrix[:, 4:] += 1
    labels = np.sin(matrix * 3).sum(axis=1) + random.normal(size=count)
    for column, shift in ((0, 3), (1, -3), (4, 1)):
        missing = random.random(count) < 0.2
        matrix[missing, column] = np.nan
        labels += shift * missing
    return matrix, labels


def booster(trees, **parameters):
    data = lightgbm.Dataset(*rows(0, 3000), categorical_feature=[4, 5])
    return lightgbm.train({"min_data_in_leaf": 2, "min_data_per_group": 5, "verbosity": -1} | parameters, data, trees)


@pytest.fixture(scope="module")
def boosters():
    """Of different shapes: past 256 leaves, stumps, and a constant."""
    return [booster(20), booster(2, num_leaves=300), booster(5, num_leaves=2), booster(3, min_gain_to_split=1e9)]


def assert_same(boosters, matrix):
    ours = Forest([one.model_to_string() for one in boosters]).predict(matrix)
    theirs = np.column_stack([one.predict(matrix, raw_score=True) for one in boosters])
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)


@pytest.mark.parametrize("count", [1, 64, 500, 1100])
def test_it_gives_lightgbms_values(boosters, count):
    assert_same(boosters, rows(1, count)[0])


def test_each_booster_alone(boosters):
    for one in boosters:
        assert_same([one], rows(2, 100)[0])


def test_values_that_training_never_had(boosters):
    matrix, random = rows(3, 2000)[0], np.random.default_rng(0)
    odd = random.random(matrix.shape) < 0.3
    matrix[odd] = random.choice([np.nan, np.inf, -np.inf, 0, -0.0, -1, -0.5, 2.5, 71, 96, 1e6, 3e38], odd.sum())
    assert_same(boosters, matrix)


def test_values_on_either_side_of_each_threshold(boosters):
    lines = (line for line in boosters[0].model_to_string().splitlines() if line.startswith("threshold="))
    thresholds = np.array([float(word) for line in lines for word in line.partition("=")[2].split()])
    near = thresholds[(abs(thresholds) > 1e-30) & (abs(thresholds) < 1e30)].astype(np.float32)
    values = np.concatenate([near, np.nextafter(near, np.float32(9)), np.nextafter(near, np.float32(-9))])
    matrix = rows(4, len(values))[0]
    matrix[:, :4] = values[:, None]
    assert_same(boosters[:1], matrix)


def test_no_rows(boosters):
    assert Forest([boosters[0].model_to_string()]).predict(np.empty((0, 6), np.float32)).shape == (0, 1)


@pytest.mark.parametrize("option", ["linear_tree", "zero_as_missing"])
def test_trees_of_another_kind_are_refused(option):
    with pytest.raises(NextwatchError, match=option):
        Forest([booster(2, **{option: True}).model_to_string()])


def test_a_column_left_off_the_end_is_zero(boosters):
    forest, matrix = Forest([boosters[0].model_to_string()]), rows(5, 50)[0]
    matrix[:, -1] = 0
    assert np.array_equal(forest.predict(matrix[:, :-1]), forest.predict(matrix))
