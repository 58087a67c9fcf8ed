"""Comparing arms, with the user as the unit, so that the result can be looked at every day.

The usual confidence sequences take each user as one final observation. Here a user's total goes on growing, and the
true lift may move with it, so their guarantee does not hold. Instead each day has its own part of the error rate, and
the parts add up to `ERROR_RATE` over any number of days. That bound asks nothing of how one day follows from another.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from nextwatch.store.experiments.outcomes import Floats, Ints, Users
from nextwatch.store.models.cards import Figure

ERROR_RATE, POWER = 0.05, 0.8
# An arm with fewer users who watched, or clicked, is too far from a normal curve to be given an interval.
MIN_USERS = 30

# Half of the error rate is spent by this day.
_MIDDLE_DAY = 14
# In a comparison, nobody counts for more than the user at this quantile, so that one robot cannot decide it.
_CAP = 0.999
_ROUNDING = 1e-9

Metric = Literal["watch_seconds_per_user", "click_rate"]
METRICS: tuple[Metric, ...] = ("watch_seconds_per_user", "click_rate")
Verdict = Literal["better", "worse", "undecided", "too_few"]


class Lift(NamedTuple):
    """Over the control, where 0.05 is 5% more. `detectable` is the least that today's look finds with `POWER`."""

    interval: Figure
    detectable: float
    verdict: Verdict


def share_of(day: int) -> float:
    """The part of an error rate that this day's look may use. Days count from 1, and the parts add up to 1."""
    return day**2 / (day**2 + _MIDDLE_DAY**2) - (day - 1) ** 2 / ((day - 1) ** 2 + _MIDDLE_DAY**2)


def level(users: Users, metric: Metric, arm: int, day: int) -> Figure | None:
    """An arm's own figure, as counted: neither capped nor adjusted. None if there is nothing to divide by."""
    top, bottom = (column[users.arms == arm] for column in _fraction(users, metric))
    if not bottom.any():
        return None
    value = float(top.sum() / bottom.sum())
    if np.count_nonzero(top) < MIN_USERS:
        return Figure(value)
    error = np.sqrt(_influence(top, bottom).var(ddof=1) / len(top))
    factor = float(np.exp(_quantile(len(top) - 1, ERROR_RATE * share_of(day)) * error))
    return Figure(value, value / factor, min(value * factor, 1 if metric == "click_rate" else np.inf))


def lifts(users: Users, metric: Metric, arms: int, day: int) -> list[Lift | None]:
    """For each arm but the first, which share the error rate. None where either side has too few users."""
    top, bottom = _fraction(users, metric)
    is_ready = np.bincount(users.arms[top > 0], minlength=arms) >= MIN_USERS
    if not (is_ready[0] and is_ready[1:].any()):
        return [None] * (arms - 1)
    top, bottom, visible = _capped(top, bottom, metric)
    members = {int(arm): np.flatnonzero(users.arms == arm) for arm in np.flatnonzero(is_ready)}
    logs = dict(zip(members, _adjusted(top, bottom, _covariates(users), list(members.values())), strict=True))
    rate = ERROR_RATE * share_of(day) / (arms - 1)
    return [_lift(logs[0], logs[arm], rate, visible) if arm in logs else None for arm in range(1, arms)]


class _Log(NamedTuple):
    """The logarithm of an arm's figure."""

    value: float
    variance: float
    users: int


def _fraction(users: Users, metric: Metric) -> tuple[Floats, Floats]:
    """A metric is the sum of the users' tops over the sum of their bottoms."""
    since = users.since
    return (since.clicks, since.impressions) if metric == "click_rate" else (since.seconds, np.ones(len(users.arms)))


def _influence(top: Floats, bottom: Floats) -> Floats:
    """The delta method: the logarithm of the ratio of the sums varies as the mean of these does."""
    return top / top.mean() - bottom / bottom.mean()


def _capped(top: Floats, bottom: Floats, metric: Metric) -> tuple[Floats, Floats, float]:
    """With the heaviest users scaled down, and the share of an even lift that then still shows."""
    if metric == "click_rate":
        kept = _kept(bottom)
        return top * kept, bottom * kept, 1.0
    kept = _kept(top)
    # What a user at the cap gains does not show.
    return top * kept, bottom, top[kept == 1].sum() / (top @ kept)


def _kept(sizes: Floats) -> Floats:
    """The share of each user that counts. The cap is taken over all arms at once, and so favours none."""
    cap = np.quantile(sizes[sizes > 0], _CAP, method="lower") if sizes.any() else 1.0
    return cap / np.maximum(sizes, cap)


def _covariates(users: Users) -> Floats:
    """No arm can affect these: how long a user has been in, and what their habits would add up to in that time."""
    seconds, clicks, impressions = users.before
    kept = _kept(impressions)
    habits = [np.ones(len(seconds)), seconds * _kept(seconds), clicks * kept, impressions * kept]
    return np.stack([habit * users.days_in for habit in habits], axis=1)


def _adjusted(top: Floats, bottom: Floats, covariates: Floats, members: list[Ints]) -> list[_Log]:
    """Each arm as if its users had the same covariates as the others', by one regression within arms (CUPED)."""
    spread = covariates.std(axis=0)
    covariates = (covariates - covariates.mean(axis=0)) / np.where(spread > 0, spread, 1)
    means = [covariates[own].mean(axis=0) for own in members]
    centred = [covariates[own] - mean for own, mean in zip(members, means, strict=True)]
    influences = [_influence(top[own], bottom[own]) for own in members]
    inverse = np.linalg.pinv(sum(x.T @ x for x in centred), rcond=1e-8, hermitian=True)
    slopes = inverse @ sum(x.T @ y for x, y in zip(centred, influences, strict=True))
    squares = []
    for x, y in zip(centred, influences, strict=True):
        # Each user's residual had the fit left them out, since a heavy user pulls the line to themselves.
        leverage = 1 / len(y) + ((x @ inverse) * x).sum(axis=1)
        squares.append(((y - x @ slopes) / (1 - leverage).clip(1 / len(y))) ** 2)
    # A small arm that happens to lack heavy users looks both worse and surer than it is.
    least = np.concatenate(squares).mean()
    return [
        _Log(np.log(top[own].sum() / bottom[own].sum()) - mean @ slopes, max(square.mean(), least) / len(own), len(own))
        for own, mean, square in zip(members, means, squares, strict=True)
    ]


def _lift(control: _Log, arm: _Log, rate: float, visible: float) -> Lift:
    """By Welch's t. `visible` is the share of an even lift that shows in the figures."""
    variance, difference = control.variance + arm.variance, arm.value - control.value
    parts = sum(side.variance**2 / (side.users - 1) for side in (control, arm))
    freedom = variance**2 / parts if parts else control.users + arm.users - 2
    error, quantile = np.sqrt(variance), _quantile(freedom, rate)
    value, low, high = np.expm1(difference + np.array([0, -quantile, quantile]) * error).tolist()
    detectable = float(np.expm1((quantile + special.stdtrit(freedom, POWER)) * error / visible))
    verdict: Verdict = "better" if low > _ROUNDING else "worse" if high < -_ROUNDING else "undecided"
    return Lift(Figure(value, low, high), detectable, verdict)


def _quantile(freedom: float, rate: float) -> float:
    """Two-sided."""
    return float(-special.stdtrit(freedom, rate / 2))
