"""Whether the arms of an experiment were counted alike."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from nextwatch.store.experiments.outcomes import Floats, Ints
from nextwatch.store.experiments.results import ArmResult, Split
from nextwatch.store.experiments.statistics import share_of

# How often, over a whole experiment, each check raises a false doubt at most.
_DOUBT_RATE = 0.01
# The strengths, in users, of the split check's priors: for gross faults and for slight ones.
_STRENGTHS = (10, 1000)
# An arm may well change how many users watch, but hardly by this factor.
_IMPLAUSIBLE = 10


def split(arms: Sequence[ArmResult]) -> Split:
    p_value = split_p_value(np.array([arm.users for arm in arms]), np.array([arm.planned_share for arm in arms]))
    return Split(p_value, p_value >= _DOUBT_RATE)


def doubts(arms: Sequence[ArmResult], split: Split, day: int) -> list[str]:
    counts, shown, watched = np.array([(a.users, a.users_with_impressions, a.users_with_watch_time) for a in arms]).T

    def shares(some: Ints) -> str:
        return ", ".join(f"{n / arm.users:.1%} of {arm.name}" for arm, n in zip(arms, some, strict=True) if arm.users)

    found = []
    if not split.is_as_planned:
        sizes = ", ".join(f"{a.name} has {a.users / counts.sum():.1%} against {a.planned_share:.1%}" for a in arms)
        found.append(f"The split of users is not as planned: {sizes}. Check that no client calls for only some arms.")
    if _are_unequal(shown, counts, day):
        found.append(
            f"Impressions were reported for unequal shares of the users: {shares(shown)}. "
            "Check that every arm's pages load, and that all send their events."
        )
    elif _are_unequal(watched, counts, day):
        rates = watched[counts > 0] / counts[counts > 0]
        if rates.max() > _IMPLAUSIBLE * rates.min():
            found.append(
                f"Watch time was reported for {shares(watched)}. Either an arm is failing, or its watches are not sent."
            )
    return found


def split_p_value(counts: Ints, shares: Floats) -> float:
    """Of the users' counts by arm under the planned shares. It stays valid however often it is looked at.

    It is the inverse of a Dirichlet-multinomial Bayes factor, which is a martingale while the plan holds.
    """

    def log_beta(values: Floats) -> float:
        return float(special.gammaln(values).sum() - special.gammaln(values.sum()))

    evidence = [log_beta(strength * shares + counts) - log_beta(strength * shares) for strength in _STRENGTHS]
    factor = special.logsumexp(evidence) - np.log(len(evidence)) - counts @ np.log(shares)
    return float(np.exp(-max(factor, 0)))


def _are_unequal(some: Ints, counts: Ints, day: int) -> bool:
    """Whether `some` are clearly not the same share of `counts` in every arm, by a chi-squared test."""
    some, counts = some[counts > 0], counts[counts > 0]
    expected = counts * some.sum() / max(counts.sum(), 1)
    if len(counts) < 2 or not 0 < some.sum() < counts.sum():
        return False
    # With Yates's correction, so that one silent user in a small arm is no alarm.
    excess = (np.abs(some - expected) - 0.5).clip(0) ** 2 / (expected * (1 - expected / counts))
    return bool(special.chdtrc(len(counts) - 1, excess.sum()) < _DOUBT_RATE * share_of(day))
