"""From impressions and what came of them to a posterior."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving.arrays import Floats
from nextwatch.serving.bayes.posterior import Posterior
from nextwatch.serving.bayes.regressors import HIDDEN, LOG_EXPECTED, ONE, Hashes, Regressors, find
from nextwatch.serving.bayes.solver import EPOCH_ENDS, EPOCHS, solve

# Prior standard deviations: of the level, of the slope on the ranker's logarithm, of a user, and of a position.
_LEVEL, _SLOPE, _USER, _POSITION = 0.3, 0.15, 0.4, 0.3
_LAST_POSITION = 30


class Evidence(NamedTuple):
    """A row an impression."""

    regressors: Regressors
    # What it has earned so far, and what the ranker expects it to have earned by now. Both are in units in which the
    # variance is about the mean.
    counts: Floats
    exposures: Floats
    # In half-lives.
    ages: Floats
    # Any number that is the same for one user.
    users: Hashes
    # From 1, or 0 if unknown.
    positions: NDArray[np.int64]
    # Whether the model was trained before it. For any other, the ranker's outputs may tell how it ended.
    is_unseen: NDArray[np.bool_]


class Fitter:
    """It starts each fit from the one before, which saves time and changes nothing else.

    Users and positions have weights too, so that videos are not credited with an eager viewer or a good slot.
    Those stay out of the posterior.
    """

    def __init__(self, hidden_spread: float) -> None:
        self._hidden_spread = hidden_spread
        # The last fit, in every epoch: the dense weights, and the terms with theirs.
        self._head: Floats | None = None
        self._terms, self._weights = np.empty(0, np.uint64), np.zeros((EPOCHS, 1))

    def fit(self, evidence: Evidence, version: str) -> Posterior:
        (dense, basis), (terms, places, loadings) = self._dense(evidence), _wide(evidence)
        width, epochs = len(basis), EPOCH_ENDS[:-1].searchsorted(evidence.ages)
        head = np.zeros((EPOCHS, width)) if self._head is None else np.linalg.solve(basis, self._head.T).T
        mode, variances, rates = solve(
            np.hstack([np.broadcast_to(np.arange(width), dense.shape), width + places]),
            np.hstack([dense, loadings]),
            epochs,
            evidence.counts,
            evidence.exposures,
            np.hstack([head, self._weights[:, find(self._terms, terms)]]),
        )
        weights = mode[:, width:]
        self._head, self._terms, self._weights = mode[:, :width] @ basis.T, terms, np.pad(weights, [(0, 0), (0, 1)])

        # What is served is the mean over users and positions.
        theirs = np.einsum("ij,ij->i", loadings[:, -2:], weights[epochs[:, None], places[:, -2:]])
        present = self._head[0].copy()
        present[ONE] += np.log((rates.sum() + 1) / (rates @ np.exp(-theirs) + 1))
        kept = np.flatnonzero(np.bincount(places[:, :-2][loadings[:, :-2] > 0]))
        return Posterior(
            version,
            terms[kept],
            np.append(weights[0, kept], 0).astype(np.float32),
            np.append(variances[width + kept], 1).astype(np.float32),
            present.astype(np.float32),
            (basis * np.sqrt(variances[:width])).astype(np.float32),
        )

    def _dense(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """The dense regressors in another basis, and that basis.

        In it the prior is standard normal and the data are uncorrelated, so the weights are nearly independent.
        """
        raw, exposures = evidence.regressors.dense.astype(np.float64), evidence.exposures
        size = np.linalg.norm(raw[:, HIDDEN:]) / np.sqrt(len(raw))
        basis = np.diag([_LEVEL, _SLOPE, *np.full(raw.shape[1] - HIDDEN, self._hidden_spread / (size or 1))])
        basis[ONE, LOG_EXPECTED] = -_SLOPE * raw[:, LOG_EXPECTED].mean()
        scaled = raw @ basis
        scaled[~evidence.is_unseen, LOG_EXPECTED:] = 0
        rotation = np.linalg.eigh(scaled.T @ (scaled * exposures[:, None]))[1]
        return scaled @ rotation, basis @ rotation


def _wide(evidence: Evidence) -> tuple[Hashes, NDArray[np.intp], Floats]:
    """The distinct terms, and each row's places among them with their loadings. The user and position come last."""
    regressors, positions = evidence.regressors, evidence.positions.clip(0, _LAST_POSITION)
    every = np.column_stack([regressors.terms, evidence.users, positions.astype(np.uint64)])
    terms, places = np.unique(every, return_inverse=True)
    loadings = np.column_stack([regressors.loadings, np.full(len(every), _USER), _POSITION * (positions > 0)])
    return terms, places.reshape(every.shape), loadings
