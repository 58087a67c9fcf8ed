import numpy as np
import pytest

from nextwatch.serving.bayes.habits import Habits
from nextwatch.store.clock import SECOND


def test_long_watches_count_by_their_length_and_an_absurd_one_does_not():
    seconds = np.array([10.0] * 500 + [90.0] * 500 + [1e6])
    habits = Habits(np.full(1001, 100.0), seconds, seconds * SECOND, in_seconds=True)
    assert habits.units(np.array([120.0])) == pytest.approx((10**2 + 90**2) / 100, rel=0.01)
    ages = np.array([0, 11, 91]) * SECOND
    assert habits.arrived(np.full(3, 120.0), ages, np.zeros(3)) == pytest.approx([0, 0.1, 1], abs=0.01)
    assert habits.arrived(np.full(3, 120.0), ages, np.full(3, 90.0)) == pytest.approx([0.5, 0.5, 1], abs=0.01)


def test_recent_delays_outweigh_the_past_and_only_at_their_own_length():
    lengths, ages, nothing = np.array([100.0, 1000.0]), np.full(2, 61 * SECOND), np.zeros(2)
    past = Habits(lengths.repeat(1000), np.full(2000, 50.0), np.full(2000, 60.0 * SECOND), in_seconds=True)
    habits = past.lately(np.full(90, 100.0), np.ones(90), np.full(90, 600.0 * SECOND))
    assert habits.arrived(lengths, ages, nothing) == pytest.approx([0.1, 1], abs=0.01)
    assert past.arrived(lengths, ages, nothing) == pytest.approx([1, 1], abs=0.01)


def test_a_length_with_no_watches_is_taken_to_be_half_watched():
    habits = Habits(*np.empty((3, 0)), in_seconds=True)
    assert habits.units(np.array([2**10.5, np.nan, 0])) == pytest.approx([2**9.5, 60, 60])
    assert Habits(*np.empty((3, 0)), in_seconds=False).units(np.array([500.0])) == 1
