"""Measures of fit. Each is None where the rows cannot give it, and none depends on the order of ties."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Array = NDArray[Any]

_REPORTED = ("ndcg", 10), ("recall", 10), ("recall", 100)


@dataclass(frozen=True)
class Estimate:
    """A mean, with its 95% interval."""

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


def xauc(actual: Array, predicted: Array) -> float | None:
    """Of the pairs with different actual values, the share that is ordered rightly. A tie counts a half.

    For labels of 1 and 0 it is the AUC.
    """
    actual_pairs, predicted_pairs = _unequal_pairs(actual), _unequal_pairs(predicted)
    if not actual_pairs:
        return None
    if not predicted_pairs:
        return 0.5
    # Kendall's tau-b is (right - wrong) over the root of these two counts' product.
    tau = stats.kendalltau(actual, predicted, method="asymptotic" if len(actual) > 2 else "auto").statistic
    return float(0.5 + 0.5 * tau * np.sqrt(predicted_pairs / actual_pairs))


def _unequal_pairs(values: Array) -> float:
    counts = np.unique(values, return_counts=True)[1].astype(float)
    return float(len(values) ** 2 - (counts**2).sum()) / 2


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
