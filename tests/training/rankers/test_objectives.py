from dataclasses import replace

import numpy as np
import pytest

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.heads import ByLength, Chance, Heads, Prediction
from nextwatch.training.rankers import RANKERS, fit_ranker
from nextwatch.training.rankers.calibration import fit_line
from nextwatch.training.rankers.objectives import Goal

QUICK = {"youtube": {"batch_size": 128, "learning_rate": 0.01, "table_rate": 0.05, "max_rounds": 10}, "lightgbm": {}}
each_kind = pytest.mark.parametrize("name", QUICK)


def fit(name, task, **settings):
    return fit_ranker(RANKERS[name](name=name, **QUICK[name] | settings), task).ranker


def best_constant(task, objective):
    """What a model with no features would predict, at the least of its loss."""
    model = RANKERS["youtube"](name="youtube", length="none")
    goal = Goal.of(model, task, objective)
    values, weights = (part.astype(float) for part in goal.targets(task.training))
    chances = np.average(values, axis=0, weights=weights + 1e-12).clip(1e-9, 1 - 1e-9)
    return np.exp(goal.heads(model).log_expected(np.log(chances / (1 - chances))[None], task.training[:1].batch))[0]


@pytest.mark.parametrize("click_logit", [-5.5, 0])
def test_what_each_objective_converges_to(world, click_logit):
    task = world(click_logit).task()
    mean, clicks = task.training.labels.mean(), task.training.clicked.mean()
    found = [best_constant(task, name) for name in ("distribution", "weighted", "weighted_paper", "click")]
    assert found == pytest.approx([mean, mean, mean / (1 - clicks), clicks], rel=1e-3)


@pytest.mark.parametrize("objective", ["distribution", "weighted", "click"])
def test_weights_undo_down_sampling(world, objective):
    task = world().task()
    rows = task.training
    negatives = np.flatnonzero(~rows.clicked)
    kept = rows[np.union1d(np.flatnonzero(rows.clicked), negatives[: len(negatives) // 10])]
    kept = replace(kept, weights=np.where(kept.clicked, 1, len(negatives) / (len(negatives) // 10)).astype(np.float32))
    whole = best_constant(task, objective)
    assert best_constant(replace(task, training=kept), objective) == pytest.approx(whole, rel=1e-3)


def test_a_distribution_gives_the_seconds_of_a_video_of_that_length():
    gains = ByLength(column=0, knots=[np.log(10), np.log(1000)], rows=[[2, 4], [20, 400], [6, 6]])
    lengths = np.array([[1], [100], [5000], [np.nan]], np.float32)
    logits = np.tile([0, np.log(1 / 3)], (4, 1))
    seconds = np.exp(Heads(kind="distribution", gains=gains).log_expected(logits, {"numbers": lengths}))
    assert seconds == pytest.approx([2 / 2 + 4 / 4, 11 / 2 + 202 / 4, 20 / 2 + 400 / 4, 6 / 2 + 6 / 4], rel=1e-5)


def test_the_thresholds_make_a_long_video_no_likelier_to_pass_them(world):
    task = world().task()
    goal = Goal.of(RANKERS["youtube"](name="youtube"), task, "distribution")
    passed = goal.targets(task.training).values[:, : goal.own_logits].mean(axis=1)
    is_long, seconds = task.training.batch["numbers"][:, 0] > np.exp(4), task.training.labels
    assert seconds[is_long].mean() > 2 * seconds[~is_long].mean()
    assert passed[is_long].mean() == pytest.approx(passed[~is_long].mean(), rel=0.08)


@each_kind
@pytest.mark.parametrize("objective", ["distribution", "weighted", "weighted_paper", "click"])
def test_every_objective_suits_networks_and_trees(world, name, objective):
    batch, ranker = world().rows(2000, 2).batch, fit(name, world().task(3000), objective=objective)
    true = world().click_chance(batch) if objective == "click" else world().seconds(batch)
    predicted = ranker.predict_batch(batch).expected
    assert np.corrcoef(predicted, true)[0, 1] > 0.8
    assert predicted.sum() / true.sum() == pytest.approx(1, abs=0.08)


@each_kind
def test_a_weighted_outcome_adds_to_the_score_and_leaves_the_seconds(world, name):
    rows = world().rows(2000, 2)
    predicted = fit(name, world().task(), weights={"like": 100}).predict_batch(rows.batch)
    assert predicted.score == pytest.approx(predicted.expected + 100 * predicted.chances["like"])
    for surface in (2, 3):
        own = rows.batch["surface"][:, 0] == surface
        assert predicted.chances["like"][own].mean() == pytest.approx(rows.outcomes["like"][own].mean(), abs=0.04)


def test_a_weight_for_an_outcome_that_never_happened_is_refused(world):
    with pytest.raises(NextwatchError, match=r"ranker\.weights\.dislike: under 20"):
        fit("youtube", world().task(100), weights={"dislike": -50})


def test_scores_below_zero_keep_their_order():
    heads = Heads(chances={"dislike": Chance(column=1)}, weights={"dislike": -10})
    predicted = heads.prediction(np.array([[0, -30], [0, 0], [0, 30.0]]), np.log([2, 2, 2]), None)
    assert predicted.score == pytest.approx([2, -3, -8])
    assert (np.diff(predicted.merit) < 0).all()
    assert Prediction(np.ones(1), np.array([np.e]), {}).merit == pytest.approx(1)


@each_kind
def test_a_video_gets_no_credit_for_having_been_shown_first(world, name):
    def shown(rows, seed):
        """Surface `a` usually has the first position, and the fifth loses two thirds of its clicks."""
        random = np.random.default_rng(seed)
        is_first = random.random(len(rows)) < np.where(rows.batch["surface"][:, 0] == 2, 0.85, 0.15)
        clicked = rows.clicked & (is_first | (random.random(len(rows)) < 1 / 3))
        positions = np.where(is_first, 1, 5).astype(np.float32)
        return replace(rows, labels=rows.labels * clicked, clicked=clicked, positions=positions, outcomes={})

    task, batch = world(-1).task(12_000), world().rows(500, 2).batch
    task = replace(task, training=shown(task.training, 0), validation=shown(task.validation, 1))

    def advantage(position):
        ranker = fit(name, task, position=position)
        a, b = (ranker.predict_batch(batch | {"surface": np.full((1, 1), s, np.int32)}).expected for s in (2, 3))
        return a.sum() / b.sum()

    assert advantage(False) > 1.6
    assert advantage(True) == pytest.approx(1, abs=0.25)


def test_steadiness_keeps_to_its_budget_and_favours_the_likelier_of_equal_means(world):
    task, batch = world().task(), world().rows(3000, 2).batch
    plain, steady = (fit("youtube", task, steadiness=own).predict_batch(batch).expected for own in (0, 0.02))
    assert 0.005 < np.mean((steady - plain) ** 2) / plain.var() < 0.03
    middle = abs(np.log(plain / np.median(plain))) < 0.2
    assert np.corrcoef((steady / plain)[middle], world().click_chance(batch)[middle])[0, 1] > 0.5


def test_calibration_follows_many_rows_and_not_a_few():
    random = np.random.default_rng(0)
    given = random.normal(2, 1, 200_000)
    actual, ones = np.exp(0.5 + 0.8 * given) * random.exponential(size=len(given)), np.ones(len(given))
    assert fit_line("log", given, actual, ones, (0.1, 0.1)) == pytest.approx((0.5, 0.8), abs=0.03)
    assert fit_line("log", given[:3], 0 * actual[:3], ones[:3], (0.1, 0.1)) == pytest.approx((0, 1), abs=0.1)


def with_one_watch(task, seconds, length):
    labels, numbers, first = (
        task.training.labels.copy(),
        task.training.batch["numbers"].copy(),
        task.training.clicked.argmax(),
    )
    labels[first], numbers[first, 0] = seconds, length
    return replace(
        task, training=replace(task.training, labels=labels, batch=task.training.batch | {"numbers": numbers})
    )


def test_one_watch_does_not_speak_for_every_video_of_unknown_length(world):
    task = with_one_watch(world().task(), 300, np.nan)
    goal, unknown = (
        Goal.of(RANKERS["youtube"](name="youtube"), task, "distribution"),
        {"numbers": np.full((1, 3), np.nan)},
    )
    watches = task.training[task.training.clicked]
    usual = goal.targets(watches).values[:, : goal.own_logits].mean(axis=0)
    assert goal.gains.at(unknown) @ usual == pytest.approx(watches.labels.mean(), rel=0.1)


@each_kind
def test_a_player_left_running_for_a_day_does_not_upset_the_order(world, name):
    batch, ranker = world().rows(2000, 2).batch, fit(name, with_one_watch(world().task(), 86_400, 20))
    assert np.corrcoef(ranker.predict_batch(batch).expected, world().seconds(batch))[0, 1] > 0.9


@each_kind
def test_watch_times_that_are_all_equal_and_an_outcome_that_validation_says_nothing_of(world, name):
    task, batch = world().task(3000), world().rows(1000, 2).batch
    training, validation = (
        replace(rows, labels=rows.clicked * np.float32(30)) for rows in (task.training, task.validation)
    )
    task = replace(task, training=training, validation=replace(validation, outcomes={}))
    predicted = fit(name, task, objective="distribution", weights={"like": 1}).predict_batch(batch)
    assert predicted.expected.mean() == pytest.approx(30 * world().click_chance(batch).mean(), rel=0.06)
    assert predicted.chances["like"].mean() == pytest.approx(training.outcomes["like"].mean(), abs=0.03)


def test_a_length_that_the_ranker_does_not_read_is_named(world, caplog):
    Goal.of(RANKERS["youtube"](name="youtube", length="runtime"), world().task(100), "distribution")
    assert "ranker.length: the ranker reads no number 'runtime'" in caplog.text
