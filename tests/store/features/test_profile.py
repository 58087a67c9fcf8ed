import numpy as np

from nextwatch.store.features.profile import profile
from nextwatch.store.features.vocabulary import Texts


def of(column):
    return profile(column, np.arange(len(column)))


def test_a_few_values_are_counted_one_by_one():
    found = of(np.array([2.0, np.nan, 2, 7]))
    assert (found.rows, found.missing, found.terms, found.counts) == (4, 1, [2, 7], [2, 1])


def test_whole_numbers_fall_evenly_into_bins():
    found = of(np.arange(48).repeat(2))
    assert found.edges == list(range(0, 49, 2)) and found.counts == [4] * 24


def test_a_long_tail_and_an_infinity_do_not_hide_the_rest():
    found = of(np.append(np.random.default_rng(0).lognormal(0, 3, 1000), np.inf))
    assert sum(found.counts) == 1000 and max(found.counts) < 500


def test_lists_are_measured_by_length_and_vectors_by_norm():
    assert of(np.array([[np.nan, 1], [1, 1], [np.nan, np.nan]])).terms == [1, 2]
    assert of(np.array([[3, 4]], np.float32)).terms == [5]
    assert of(np.array([np.nan])).counts == []


def test_a_text_that_few_users_share_is_not_named():
    found = profile(Texts.of(["mine"] * 9 + ["ours"] * 5), np.array([0] * 9 + [0, 1, 2, 3, 4]))
    assert (found.terms, found.counts) == (["ours"], [5])
