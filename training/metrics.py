"""Measures of fit. Each is None where the rows cannot give it, and none depends on the order of ties."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from nextwatch.store.features.folds import run_starts

Array = NDArray[Any]

_REPORTED = ("ndcg", 10), ("recall", 10), ("recall", 100)


@dataclass(frozen=True)
class Estimate:
    """A figure, with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Array, least: float = 0) -> "Estimate":
        """From independent values between `least` and 1, by Student's t."""
        count, mean = len(values), float(values.mean())
        # Values that are all the same only show that under 3 in `count` would differ.
        reach = stats.t.ppf(0.975, count - 1) * stats.sem(values) if np.ptp(values) else 3 / count
        return cls(mean, float(max(mean - reach, least)), float(min(mean + reach, 1)))


@dataclass(frozen=True)
class Measured:
    """A figure, and what it would be without each user in turn. That gives the jackknife's interval over users.

    Subtracting two that were measured on the same rows gives their paired difference.
    """

    value: float
    without: Array

    @classmethod
    def ratio(cls, above: Array, below: Array, totals: tuple[float, float] | None = None) -> "Measured | None":
        """From what each user's absence takes from the two `totals`, which by default are the sums of that."""
        top, bottom = totals or (above.sum(), below.sum())
        if not bottom:
            return None
        rest = bottom - below
        return cls(float(top / bottom), (top - above) / np.where(rest > 1e-12 * bottom, rest, np.nan))

    def __sub__(self, other: "Measured") -> "Measured":
        return Measured(self.value - other.value, self.without - other.without)

    def estimate(self, least: float = -np.inf, most: float = np.inf) -> Estimate:
        """The interval is the whole range where the figure rests on one user."""
        users = len(self.without)
        reach = np.inf
        if users > 1 and np.isfinite(self.without).all():
            reach = stats.t.ppf(0.975, users - 1) * np.sqrt((users - 1) * self.without.var())
        return Estimate(self.value, float(max(self.value - reach, least)), float(min(self.value + reach, most)))


def xauc(actual: Array, predicted: Array) -> float | None:
    """Of the pairs with different actual values, the share that is ordered rightly. A tie counts a half.

    For labels of 1 and 0 it is the AUC.
    """
    right, pairs = ordered_pairs(actual, predicted)
    return float(right.sum() / pairs.sum()) if pairs.any() else None


def ordered_pairs(actual: Array, predicted: Array, groups: Array | None = None) -> tuple[Array, Array]:
    """For each row: of the rows of its group with another actual value, how many it is rightly ordered against, with a
    tie as a half, and how many there are.

    Two actual values first differ at one bit of their ranks, so each bit settles its pairs in one linear pass.
    """
    levels = np.unique(actual, return_inverse=True)[1]
    scores = np.unique(predicted, return_inverse=True)[1]
    groups = np.zeros(len(levels), np.int64) if groups is None else groups.astype(np.int64)
    rows = np.argsort(groups * len(levels) + scores)
    right, pairs = np.zeros(len(rows)), np.zeros(len(rows))
    for bit in reversed(range(int(levels.max(initial=0)).bit_length())):
        # A block is the rows of a group that agree on the higher bits. They lie together, in order of score.
        level = levels[rows]
        blocks = run_starts(groups[rows], level >> (bit + 1))
        (first, last), (tie, past_tie) = _extents(blocks), _extents(blocks | run_starts(scores[rows]))
        high = (level >> bit & 1).astype(bool)
        highs = np.concatenate([[0], high.cumsum()])
        highs_in_block, highs_before = highs[last] - highs[first], (highs[tie] + highs[past_tie]) / 2 - highs[first]
        right[rows] += np.where(high, (tie + past_tie) / 2 - first, highs_in_block) - highs_before
        pairs[rows] += np.where(high, last - first - highs_in_block, highs_in_block)
        rows = np.concatenate([rows[~high], rows[high]])
    return right, pairs


def _extents(starts: Array) -> tuple[Array, Array]:
    """Where each row's run starts and stops."""
    edges = np.append(np.flatnonzero(starts), len(starts))
    lengths = np.diff(edges)
    return edges[:-1].repeat(lengths), edges[1:].repeat(lengths)


def label_metrics(actual: Array, predicted: Array, clicked: Array) -> dict[str, float | None]:
    return {
        "xauc": xauc(actual, predicted),
        "click_auc": xauc(clicked, predicted),
        "rmse": float(np.sqrt(np.mean((actual - predicted) ** 2))),
        "predicted_over_actual": float(predicted.sum() / actual.sum()) if actual.any() else None,
    }


def gains(ranks: Array, k: int) -> dict[str, Array]:
    """Each watch's part in each measure at `k`, from its place: counting from 0, and infinite if it has none."""
    return {"recall": 1.0 * (ranks < k), "ndcg": (ranks < k) / np.log2(ranks + 2), "map": (ranks < k) / (ranks + 1)}


def rank_metrics(ranks: Array, seconds: Array) -> dict[str, float | None]:
    """From each held-out watch's place, as `gains` takes it, and its length.

    `seconds@10` is the share of all watch time that was placed in the first ten.
    """
    by_time = {"seconds@10": float(np.nansum(seconds[ranks < 10]) / np.nansum(seconds))} if np.nansum(seconds) else {}
    return {
        **{f"{name}@{k}": float(gains(ranks, k)[name].mean()) for name, k in _REPORTED},
        **by_time,
    }
