from collections import Counter

import numpy as np
import pytest

from nextwatch.serving.bayes import exploring
from nextwatch.serving.bayes.posterior import PRIOR, Belief, Posterior
from nextwatch.serving.bayes.regressors import Regressors
from nextwatch.serving.selection import capped


@pytest.mark.parametrize(("k", "share"), [(1, 0.1), (2, 0.5), (5, 0.1), (10, 0.25)])
def test_the_share_of_slots_holds_on_average_and_is_bounded_on_each_page(k, share):
    rng = np.random.default_rng(0)
    pages = [exploring.slots(k, share, rng) for _ in range(1000)]
    assert np.mean([len(slots) for slots in pages]) == pytest.approx(k * share, abs=0.04)
    assert max(map(len, pages)) == np.ceil(k * share)
    assert set(np.concatenate(pages)) == (set(range(1, k)) or {0})


def test_the_draw_fills_its_slots_and_leaves_the_others_in_order():
    channels, drawn = np.array([0, 0, 1, 2, 0, 3], np.int32), np.array([0, 4, 5, 3, 2, 1])
    assert exploring.page(np.arange(4), drawn, np.array([1, 3]), channels, 2).tolist() == [0, 5, 1, 3]


def test_a_page_has_no_repeat_and_bends_the_cap_no_further_than_without_exploring():
    rng = np.random.default_rng(0)
    for _ in range(300):
        channels, cap = rng.integers(rng.integers(1, 8), size=rng.integers(1, 20)).astype(np.int32), rng.integers(1, 4)
        usual = capped(channels, 8, cap)
        slots = exploring.slots(len(usual), 0.5, rng)
        page = exploring.page(usual, rng.permutation(len(channels)), slots, channels, cap)
        assert len(set(page)) == len(usual)
        assert max(Counter(channels[page]).values()) <= max(cap, *Counter(channels[usual]).values())


def test_draws_have_the_posterior_s_spread_and_its_mean_on_the_scale_of_seconds():
    terms = np.array([[7**20, 3**30], [7**20, 5**25], [11**18, 0]], np.uint64)
    loadings = np.array([[0.3, 0.4], [0.3, 0.4], [0.3, 0]], np.float32)
    regressors = Regressors(np.ones((3, 2), np.float32), terms, loadings)
    known = Posterior("1", terms[2, :1], *np.float32([[2, 0], [0.25, 1]]), PRIOR.head, PRIOR.root)
    belief, rng = Belief(known, regressors), np.random.default_rng(0)
    draws = np.array([belief.draw(rng) for _ in range(3000)])
    assert belief.lifts == pytest.approx([0, 0, 0.6])
    assert np.exp(draws).mean(axis=0) == pytest.approx(np.exp(belief.lifts), rel=0.03)
    assert np.cov(draws.T) == pytest.approx(np.array([[0.25, 0.09, 0], [0.09, 0.25, 0], [0, 0, 0.0225]]), abs=0.02)
