from itertools import permutations

import numpy as np
import pytest

from nextwatch.store.clock import DAY
from nextwatch.training.metrics import Estimate
from nextwatch.training.scorecard import MEASURES, Judge, groups_of


def values(card):
    return {name: estimate.value for name, estimate in card.estimates.items()}


def test_every_measure_by_hand():
    # Three pages. The last has no click, and is left out of the grouped measures.
    groups = np.array([0, 0, 0, 1, 1, 2])
    seconds, expected = np.array([30, 0, 0, 10, 0, 0.0]), np.array([20, 20, 5, 2, 8, 5.0])
    click = np.array([0.5, 0.25, 0.25, 0.5, 0.75, 0.5])
    judge = Judge(np.array(list("aaabbb")), seconds, seconds > 0, groups)
    assert (judge.users, judge.groups, judge.one_label_groups) == (2, 3, 1)
    assert values(judge.score(expected, click)) == pytest.approx(
        {
            "auc": 5 / 8,
            "log_loss": -np.log(0.5**3 * 0.75**2 * 0.25) / 6,
            "grouped_auc": (3 * 1 + 2 * 0) / 5,
            "xauc": 4.5 / 9,
            "rmse": ((100 + 400 + 25 + 64 + 64 + 25) / 6) ** 0.5,
            "mae": 56 / 6,
            "pair_loss": (30 * 0.5 + 10) / (30 * 2 + 10),
            "predicted_over_actual": 1.5,
        }
    )


def test_equal_scores_give_the_same_measures_whichever_label_comes_first():
    first, second = (
        Judge(np.zeros(2), labels, labels > 0).score(np.full(2, 0.3), np.full(2, 0.3))
        for labels in (np.array([1.0, 0]), np.array([0, 1.0]))
    )
    assert first.estimates.keys() == MEASURES.keys()
    assert (first.estimates, first.calibration) == (second.estimates, second.calibration)
    assert [values(first)[name] for name in ("auc", "grouped_auc", "xauc", "pair_loss")] == [0.5] * 4


def audience(seed, users):
    """Users differ in how much they see and watch, so that their rows are far from independent."""
    random = np.random.default_rng(seed)
    user = np.arange(users).repeat(random.geometric(1 / 12, users))
    taste, appeal = random.normal(size=users)[user], random.normal(size=len(user))
    clicked = random.random(len(user)) < 1 / (1 + np.exp(-taste - appeal))
    seconds = np.ceil(clicked * random.gamma(4, np.exp(0.4 * taste)))
    guesses = (appeal + noise * random.normal(size=users)[user] for noise in (0.3, 1))
    chances = [(1 / (1 + np.exp(-guess))).round(2).clip(0.01, 0.99) for guess in guesses]
    return user, seconds, clicked, user * 2 + random.integers(0, 2, len(user)), *chances


def test_the_jackknife_equals_measuring_again_without_each_user():
    *rows, chance, _ = audience(0, 8)
    rows[1][::7] = np.nan
    card = Judge(*rows).score(5 * chance, chance)
    for user in range(8):
        kept = rows[0] != user
        again = Judge(*(column[kept] for column in rows)).score(5 * chance[kept], chance[kept])
        assert {name: own.without[user] for name, own in card.measured.items()} == pytest.approx(values(again))


def test_intervals_and_paired_intervals_cover_the_truth_19_times_in_20():
    def figures(seed, users):
        *rows, first, second = audience(seed, users)
        judge = Judge(*rows)
        one, other = judge.score(5 * first, first), judge.score(5 * second, second)
        return [*one.estimates.values(), *one.minus(other).values()]

    truth = [estimate.value for estimate in figures(1000, 15_000)]
    draws = [figures(seed, 300) for seed in range(120)]
    covered = np.array([[e.low <= true <= e.high for e, true in zip(draw, truth, strict=True)] for draw in draws])
    assert covered.mean(axis=0).min() > 0.86
    assert 0.925 < covered.mean() < 0.975


def test_the_order_of_rows_changes_nothing():
    columns = np.array([[0, 0, 1, 1], [4, 0, 0, 4], [1, 0, 0, 1], [2, 2, 2, 3]], float)
    cards = (Judge(*columns[:3, order]).score(columns[3, order]) for order in map(list, permutations(range(4))))
    assert len({repr((card.estimates, card.calibration)) for card in cards}) == 1


def test_calibration_is_by_decile_of_the_prediction():
    expected = np.arange(20.0)
    bins = Judge(np.arange(20), 2 * expected, expected > 0).score(expected).calibration
    assert [(b.rows, b.predicted, b.actual.value) for b in bins] == [(2, 2 * n + 0.5, 4 * n + 1) for n in range(10)]


def test_what_the_rows_cannot_give_is_left_out():
    card = Judge(np.zeros(3), np.zeros(3), np.zeros(3)).score(np.ones(3))
    assert card.estimates == dict.fromkeys(("rmse", "mae"), Estimate(1, 0, np.inf))
    assert Judge(*np.empty((3, 0))).score(np.empty(0)).estimates == {}


def test_a_missing_prediction_is_refused():
    with pytest.raises(ValueError, match="missing or infinite"):
        Judge(*np.ones((3, 1))).score(np.array([np.nan]))


def test_groups_are_requests_or_else_a_users_day():
    users, requests = np.array([0, 0, 0, 0, 0, 0, 1]), np.array([7, 7, -3, 0, 0, 0, 7])
    groups = groups_of(users, np.array([0, DAY, 0, 0, 5, DAY, 0]), requests)
    assert [list(groups).index(group) for group in groups] == [0, 0, 2, 3, 3, 5, 6]


def test_rows_that_mostly_come_in_instants_are_pages():
    groups = groups_of(np.array([0, 0, 0, 0, 0, 1]), np.array([1, 1, 2, 2, 3, 1]))
    assert [list(groups).index(group) for group in groups] == [0, 0, 2, 2, 4, 5]
