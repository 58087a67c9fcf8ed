import numpy as np
import pytest
from scipy.optimize import minimize

from nextwatch.serving.bayes.solver import EPOCH_ENDS, EPOCHS, solve

MIDDLES = (EPOCH_ENDS + np.append(0, EPOCH_ENDS[:-1])) / 2


def one_weight(epochs, counts, exposures):
    ones = np.ones((len(epochs), 1))
    found = solve(0 * ones.astype(int), ones, *map(np.array, (epochs, counts, exposures)), np.zeros((EPOCHS, 1)))
    return found.mode[0, 0], found.variances[0]


@pytest.mark.parametrize("start", [0, 2])
def test_the_mode_is_that_of_a_plain_optimiser_from_any_start(start):
    rng = np.random.default_rng(0)
    places, values = np.array([rng.permutation(5)[:2] for _ in range(200)]), rng.normal(0, 0.5, (200, 2))
    epochs, exposures, counts = rng.integers(EPOCHS, size=200), rng.uniform(0, 2, 200), rng.exponential(size=200)
    covariance = 0.5 ** abs(MIDDLES[:, None] - MIDDLES)

    def loss(flat):
        weights = flat.reshape(EPOCHS, 5)
        lifts = (weights[epochs[:, None], places] * values).sum(axis=1)
        return (exposures * np.exp(lifts) - counts * lifts).sum() + np.vdot(
            weights, np.linalg.solve(covariance, weights)
        ) / 2

    found = solve(places, values, epochs, counts, exposures, np.full((EPOCHS, 5), float(start)))
    assert found.mode.ravel() == pytest.approx(minimize(loss, np.zeros(EPOCHS * 5)).x, abs=0.02)


def test_evidence_in_the_present_adds_to_the_prior_s_precision():
    assert one_weight([0], [9.0], [9.0]) == pytest.approx((0, 1 / 10))
    assert one_weight([0], [0.0], [0.0]) == pytest.approx((0, 1))


def test_old_evidence_fades_by_the_half_life():
    left = 0.5 ** (MIDDLES[-1] - MIDDLES[0])
    assert one_weight([EPOCHS - 1], [np.e * 1e5], [1e5]) == pytest.approx((left, 1 - left**2), abs=1e-3)


def test_a_little_new_evidence_outweighs_much_that_is_old():
    mode, _ = one_weight([0, 3], [50.0, 1e5], [100.0, 5e4])
    assert np.exp(mode) == pytest.approx(0.5, abs=0.08)
