"""An experiment's results as they stand."""

import math

import numpy as np

from nextwatch.store import clock, duck
from nextwatch.store.experiments import checks, outcomes, statistics, wording
from nextwatch.store.experiments.design import Experiment
from nextwatch.store.experiments.outcomes import Outcomes, Users, day_of
from nextwatch.store.experiments.registry import ExperimentRegistry
from nextwatch.store.experiments.results import ArmResult, Comparison, Point, Report
from nextwatch.store.experiments.statistics import METRICS, Lift, Metric
from nextwatch.store.workspace import Workspace

_MAX_POINTS = 30


def report(workspace: Workspace, name: str | None = None, db: duck.Connection | None = None) -> Report:
    """Of the newest by default, up to now or to its stop. Events that arrive after the stop still count."""
    experiment = ExperimentRegistry(workspace).get(name)
    until = max(clock.now() if experiment.stopped_at is None else experiment.stopped_at, experiment.started_at)
    return summarise(experiment, outcomes.read(workspace, db or duck.connect(), experiment, until), until)


def summarise(experiment: Experiment, observed: Outcomes, until: int) -> Report:
    days, arms = (until - experiment.started_at) / clock.DAY, experiment.arms
    today = day_of(days)
    stride = math.ceil(today / _MAX_POINTS)
    moments = [*range(stride, today, stride), days]
    looks: dict[tuple[str, Metric], list[Lift | None]] = {(a.name, metric): [] for a in arms[1:] for metric in METRICS}
    for moment, users in zip(moments, observed.as_of(moments), strict=True):
        for metric in METRICS:
            for arm, lift in zip(arms[1:], statistics.lifts(users, metric, len(arms), day_of(moment)), strict=True):
                looks[arm.name, metric].append(lift)
    comparisons = [_comparison(arm, metric, moments, own) for (arm, metric), own in looks.items()]

    # `users` is now as of the last moment.
    results = [_result(experiment, place, users, today) for place in range(len(arms))]
    split = checks.split(results)
    doubts = checks.doubts(results, split, today)
    return Report(
        name=experiment.name,
        started_at=clock.to_iso(experiment.started_at),
        until=clock.to_iso(until),
        is_running=experiment.stopped_at is None,
        days=days,
        confidence=1 - statistics.ERROR_RATE,
        arms=results,
        comparisons=comparisons,
        split=split,
        doubts=doubts,
        conclusions=wording.conclusions(results, comparisons, days, has_doubts=bool(doubts)),
    )


def _result(experiment: Experiment, place: int, users: Users, day: int) -> ArmResult:
    arm, is_in = experiment.arms[place], users.arms == place
    return ArmResult(
        name=arm.name,
        model=arm.model,
        earlier_models=list(arm.earlier_models),
        settings=arm.settings,
        planned_share=experiment.shares[place],
        users=int(is_in.sum()),
        users_with_impressions=int(np.count_nonzero(users.since.impressions[is_in])),
        users_with_watch_time=int(np.count_nonzero(users.since.seconds[is_in])),
        watch_seconds_per_user=statistics.level(users, "watch_seconds_per_user", place, day),
        click_rate=statistics.level(users, "click_rate", place, day),
    )


def _comparison(arm: str, metric: Metric, moments: list[float], looks: list[Lift | None]) -> Comparison:
    by_day = [Point(day_of(moment), look.interval) for moment, look in zip(moments, looks, strict=True) if look]
    if (last := looks[-1]) is None:
        return Comparison(arm, metric, None, None, "too_few", by_day)
    return Comparison(arm, metric, last.interval, last.detectable, last.verdict, by_day)
