import numpy as np
import pyarrow as pa
import pytest
from helpers import copy_of
from scipy import stats

from nextwatch.store import clock, duck
from nextwatch.store.clock import DAY, HOUR, SECOND
from nextwatch.store.experiments import checks, entries, outcomes, statistics
from nextwatch.store.experiments.design import Arm, Experiment
from nextwatch.store.experiments.entries import Entry
from nextwatch.store.experiments.outcomes import Outcomes, Totals, Users
from nextwatch.store.experiments.report import summarise
from nextwatch.store.ingest import import_rows

START = clock.now() // DAY * DAY - 10 * DAY
EXPERIMENT = Experiment(name="e", arms=[Arm(name="a"), Arm(name="b")], salt="s", started_at=START)


def crowd(rng, size=1000, lift=0.0, share=0.5):
    """Heavy-tailed users whose habits last, each with a click rate of their own."""
    habit, eagerness, arms = rng.lognormal(0, 1, size), rng.beta(2, 6, size), (rng.random(size) < share).astype(int)

    def totals(gain):
        impressions = 8.0 * rng.poisson(3 * habit)
        clicks = rng.binomial(impressions.astype(int), eagerness).astype(float)
        return Totals(rng.gamma(clicks, 60) * gain, clicks, impressions)

    return Users(arms, np.ones(size), totals(1 + lift * arms), totals(1))


def report_of(users, days=1):
    size = len(users.arms)
    periods = enumerate((users.before, users.since))
    rows = [pa.table({"place": np.arange(size), "day": [day] * size, **own._asdict()}) for day, own in periods]
    return summarise(EXPERIMENT, Outcomes(users.arms, np.zeros(size), pa.concat_tables(rows)), START + days * DAY)


def test_each_users_events_count_from_their_entry_to_the_end(applied, tmp_path):
    def event(kind, hours, video="v", user="ann", **more):
        return {"event": kind, "timestamp": START + int(hours * HOUR), "user_id": user, "video_id": video, **more}

    workspace = copy_of(applied, tmp_path)
    rows = [
        event("watch", -15 * 24, watch_seconds=1000),
        event("watch", -1, watch_seconds=7),
        event("watch", 1, watch_seconds=1000),
        # At her entry, by a clock that rounds down. A click and its watch are one click, in the next day.
        event("impression", 2),
        event("impression", 3, "unclicked"),
        event("click", 25),
        event("watch", 25, watch_seconds=10, playback_id="p"),
        event("watch", 25, watch_seconds=40, playback_id="p"),
        event("watch", 26, "searched_for", watch_seconds=5),
        event("watch", 49, watch_seconds=1000),
        event("watch", 5, user="never_entered", watch_seconds=1000),
    ]
    carrying = [
        event("impression", 5, video, "bob", clicked=clicked, watch_seconds=seconds)
        for video, clicked, seconds in (("v", True, 30), ("skipped", False, 2))
    ]
    assert [import_rows(workspace, "events", own).rejected for own in (rows, carrying)] == [0, 0]
    times = {"ann": 2 * HOUR + SECOND // 2, "bob": 0, "cy": 30 * HOUR, "too_late": 50 * HOUR}
    entries.add(workspace, [Entry("e", user, "ab"[user != "ann"], START + time) for user, time in times.items()])

    observed = outcomes.read(workspace, duck.connect(), EXPERIMENT, START + 2 * DAY)
    first, second = observed.as_of([1, 2])
    assert np.transpose(first.since).tolist() == [[0, 0, 2], [32, 1, 2]]
    assert np.transpose(second.since).tolist() == [[45, 1, 2], [32, 1, 2], [0, 0, 0]]
    assert (second.arms.tolist(), second.before.seconds.tolist(), second.days_in[2]) == ([0, 1, 1], [7, 0, 0], 0.75)

    report = summarise(EXPERIMENT, observed, START + 2 * DAY)
    assert [(arm.users, arm.watch_seconds_per_user.value, arm.click_rate.value) for arm in report.arms] == [
        (1, 45, 0.5),
        (2, 16, 0.5),
    ]
    assert [comparison.verdict for comparison in report.comparisons] == ["too_few"] * 2
    empty = outcomes.read(workspace, duck.connect(), EXPERIMENT.model_copy(update={"name": "f"}), START)
    assert summarise(EXPERIMENT, empty, START).conclusions[0].startswith("Nobody has entered")


def test_the_days_shares_of_the_error_rate_never_add_up_to_more_than_all():
    assert sum(map(statistics.share_of, range(1, 15))) == pytest.approx(0.5)
    assert 0.999 < sum(map(statistics.share_of, range(1, 1000))) < 1


@pytest.mark.parametrize("metric", statistics.METRICS)
def test_the_intervals_are_as_wide_as_the_estimates_scatter(metric):
    rng = np.random.default_rng(0)
    found = [statistics.lifts(crowd(rng), metric, 2, 7)[0].interval for _ in range(300)]
    values, highs = np.log1p([(lift.value, lift.high) for lift in found]).T
    errors = (highs - values) / stats.norm.isf(0.025 * statistics.share_of(7))
    assert 0.88 < np.std(values / errors) < 1.08 and abs(np.mean(values / errors)) < 0.2


def test_the_stated_lift_is_found_four_times_in_five():
    rng = np.random.default_rng(1)

    def look(lift):
        return statistics.lifts(crowd(rng, lift=lift), "watch_seconds_per_user", 2, 7)[0]

    assert 0.72 < np.mean([look(look(0).detectable).verdict == "better" for _ in range(250)]) < 0.88


def test_a_small_arm_that_lacks_the_heavy_users_is_not_called_worse():
    # The one user in twenty who watches a hundred times as much is missing from the 40, as happens one time in eight.
    seconds = np.append(np.tile([100.0] + [1.0] * 19, 50), np.ones(40))
    zeros, arms = np.zeros(len(seconds)), np.repeat([0, 1], [1000, 40])
    users = Users(arms, zeros, Totals(seconds, zeros, zeros), Totals(zeros, zeros, zeros))
    assert statistics.lifts(users, "watch_seconds_per_user", 2, 1)[0].verdict == "undecided"


def test_earlier_habits_narrow_the_interval_and_one_robot_does_not_move_it():
    users = crowd(np.random.default_rng(2))
    unknown = users._replace(before=Totals(*np.zeros((3, 1000))))
    robot = users._replace(since=users.since._replace(seconds=np.append(users.since.seconds[:-1], 1e9)))
    known, unknown, robot = (statistics.lifts(u, "watch_seconds_per_user", 2, 7)[0] for u in (users, unknown, robot))
    assert known.detectable < 0.6 * unknown.detectable
    assert abs(robot.interval.value - known.interval.value) < 0.1


def test_the_split_check_by_hand():
    # After two users of one arm, the priors of strength 10 and 1,000 give odds of 12/11 and 1002/1001.
    assert checks.split_p_value(np.array([2, 0]), np.array([0.5, 0.5])) == pytest.approx(2 / (12 / 11 + 1002 / 1001))
    assert checks.split_p_value(np.array([9010, 990]), np.array([0.9, 0.1])) == 1
    assert checks.split_p_value(np.array([5250, 4750]), np.array([0.5, 0.5])) < 0.01


def test_the_report_says_what_may_be_concluded():
    rng = np.random.default_rng(3)
    same = report_of(crowd(rng), days=8)
    assert not same.doubts and "does not make them equal" in same.conclusions[0] and len(same.conclusions) == 2
    assert [point.day for point in same.comparisons[0].by_day] == list(range(1, 9))
    worse = " ".join(report_of(crowd(rng, lift=-0.5)).conclusions)
    assert worse.startswith("b is worse than a in watch time") and "may stop" in worse and "less than a week" in worse

    users = crowd(rng)
    silent = users._replace(since=Totals(*(column * users.arms for column in users.since)))
    faults = {
        "split of users": crowd(rng, share=0.6),
        "Impressions were": silent,
        "Watch time was": crowd(rng, lift=-1),
    }
    for cause, faulty in faults.items():
        report = report_of(faulty)
        assert len(report.doubts) == 1 and cause in report.doubts[0]
        assert report.conclusions[0].startswith("Conclude nothing")
