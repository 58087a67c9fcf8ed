from collections import Counter

from scipy import stats

from nextwatch.store.experiments.design import Arm, Experiment

USERS = [f"u{number}" for number in range(20_000)]


def arms_of(users, salt="s", weights=(1, 1), traffic=1):
    arms = [Arm(name=name, weight=weight) for name, weight in zip("abc", weights, strict=False)]
    experiment = Experiment(name="e", arms=arms, salt=salt, traffic=traffic, started_at=0)
    return [arm and arm.name for arm in map(experiment.arm_of, users)]


def test_a_users_arm_is_the_same_in_every_process_and_release():
    # `printf s:7 | sha256sum` and so on: the first hex digit is below 8 for the first half.
    assert arms_of(["7", "007", "u1", "ü"]) == ["a", "b", "b", "a"]


def test_arms_get_their_shares_of_the_traffic():
    counts = Counter(arms_of(USERS, weights=(6, 3, 1), traffic=0.5))
    assert stats.chisquare([counts[arm] for arm in ("a", "b", "c", None)], [6000, 3000, 1000, 10_000]).pvalue > 0.01


def test_an_arm_in_one_experiment_says_nothing_of_the_next():
    pairs = Counter(zip(arms_of(USERS, "first"), arms_of(USERS, "second"), strict=True))
    assert len(pairs) == 4 and stats.chisquare(list(pairs.values())).pvalue > 0.01
