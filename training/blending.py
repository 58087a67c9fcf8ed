"""How far the second stage may depart from the retriever's order, on a log with no impressions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from nextwatch.store.features.folds import run_starts
from nextwatch.training.metrics import Array

# The weights with no evidence: the retrieval score alone.
_START = np.array([1.0, 0, 0])
_LEAST = np.array([0.01, 0, 0])
_STANDARD_ERRORS = 2
_LEAST_LISTS = 30


class _Fitted(NamedTuple):
    weights: NDArray[np.float64]
    errors: NDArray[np.float64]


def blend_weights(terms: Array, lists: Array, labels: Array) -> NDArray[np.float64]:
    """The weights of `terms`, shape (3, rows), under which each list's watch is likeliest among its candidates.

    A list's rows are together. The first term always counts. Another is dropped unless its weight is
    two standard errors above 0.
    """
    if np.count_nonzero(labels) < _LEAST_LISTS:
        return _START
    kept = np.ones(len(terms), bool)
    while True:
        fitted = _fit(terms.T * kept, np.flatnonzero(run_starts(lists)), labels / labels[labels > 0].mean())
        doubtful = np.flatnonzero(kept & (_START == 0) & (fitted.weights <= _STANDARD_ERRORS * fitted.errors))
        if not len(doubtful):
            return fitted.weights * kept
        kept[doubtful[-1]] = False


def _fit(terms: Array, starts: Array, labels: Array) -> _Fitted:
    list_of = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(labels)))
    worth = np.add.reduceat(labels, starts)[list_of]

    def log_chances(weights: Array) -> Array:
        return (logits := terms @ weights) - np.logaddexp.reduceat(logits, starts)[list_of]

    def loss(weights: Array) -> tuple[float, Array]:
        logs, moved = log_chances(weights), weights - _START
        return moved @ moved / 2 - labels @ logs, moved + (worth * np.exp(logs) - labels) @ terms

    weights = optimize.minimize(loss, _START, jac=True, bounds=[(least, None) for least in _LEAST]).x
    chances = np.exp(log_chances(weights))[:, None]
    centred = terms - np.add.reduceat(chances * terms, starts)[list_of]
    # The sandwich estimate, which stays right when a few long watches carry most of the weight.
    inverse = np.linalg.inv(centred.T @ (centred * chances * worth[:, None]) + np.eye(len(weights)))
    pulls = np.add.reduceat(centred * labels[:, None], starts) @ inverse
    return _Fitted(weights, np.linalg.norm(pulls, axis=0))
