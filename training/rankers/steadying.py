"""Leaning expected watch time towards the videos that are likely to be watched, and away from the long shots.

Of two videos with the same mean, one may be watched a while by most and the other for an hour by a few. The quantile
head tells them apart, so a small lean by it orders more pairs rightly.
"""

from dataclasses import replace

import numpy as np

from nextwatch.store.models.heads import QUANTILE, Lean
from nextwatch.store.models.stages import Ranker
from nextwatch.training.rankers.base import Labelled

_BINS, _ROWS_A_BIN = 20, 100
_STRENGTHS = np.linspace(0, 0.8, 33)


def steadied(ranker: Ranker, rows: Labelled, budget: float) -> Ranker:
    """The strongest lean whose mean squared change is within that share of the predictions' variance."""
    heads = ranker.spec.heads
    if QUANTILE not in heads.chances or len(rows) < _BINS * _ROWS_A_BIN:
        return ranker
    logits = ranker.logits(rows.batch)
    logs, quantiles = heads.log_expected(logits, rows.batch), logits[:, heads.chances[QUANTILE].column]
    bins = np.array_split(logs.argsort(), _BINS)
    lean = Lean(logs=[logs[own].mean() for own in bins], usual=[quantiles[own].mean() for own in bins], strength=1)
    means, shifts = np.exp(logs), lean.shifts(logs, quantiles)
    allowed = budget * np.cov(means, aweights=rows.weights, ddof=0)
    costs = [np.average((means * np.expm1(strength * shifts)) ** 2, weights=rows.weights) for strength in _STRENGTHS]
    if not (strength := _STRENGTHS[np.less_equal(costs, allowed)].max()):
        return ranker
    heads = heads.model_copy(update={"lean": lean.model_copy(update={"strength": float(strength)})})
    return replace(ranker, spec=ranker.spec.model_copy(update={"heads": heads}))
