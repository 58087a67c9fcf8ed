"""The posterior as a request uses it: a correction to the logarithm of the ranker's prediction, and draws of that."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving.bayes.regressors import Hashes, Regressors, find
from nextwatch.store.models.heads import Prediction

Floats = NDArray[np.floating[Any]]

# No prediction is moved by more than e to this power.
_MOST_LIFT = 3.0
_NOISE_BITS = 10


class Posterior(NamedTuple):
    """A normal distribution, in which the terms are independent."""

    version: str
    # Sorted. The means and the variances have one more at their end, for a term that it has not met.
    terms: Hashes
    means: Floats
    variances: Floats
    # The mean of the dense weights, and a square root of their covariance.
    head: Floats
    root: Floats


_NONE = np.zeros((0, 0), np.float32)
PRIOR = Posterior(
    "prior", np.empty(0, np.uint64), np.zeros(1, np.float32), np.ones(1, np.float32), _NONE.ravel(), _NONE
)


class Belief:
    """About some videos. `lifts` are the logarithms of what multiplies the ranker's predictions to give their means."""

    def __init__(self, posterior: Posterior, regressors: Regressors) -> None:
        self.posterior, self._regressors = posterior, regressors
        self._places = find(posterior.terms, regressors.terms)
        # In a Poisson regression the mode of the logarithm is close to the logarithm of the mean.
        lifts = self._dense(posterior.head) + self._wide(posterior.means.take(self._places))
        self.lifts: Floats = lifts.clip(-_MOST_LIFT, _MOST_LIFT)

    def variances(self) -> Floats:
        """Of the lifts, from their terms."""
        return self._wide(self._regressors.loadings * self.posterior.variances.take(self._places))

    def draw(self, rng: np.random.Generator) -> Floats:
        """The lifts under one draw of the weights. Videos that share a term share its draw."""
        posterior = self.posterior
        # Multiplying by a random odd number and keeping the top bits is a universal hash.
        buckets = (self._regressors.terms * (rng.integers(2**64, dtype=np.uint64) | 1)) >> (64 - _NOISE_BITS)
        noise = rng.standard_normal(2**_NOISE_BITS, np.float32).take(buckets.view(np.intp))
        wide = self._wide(noise * np.sqrt(posterior.variances.take(self._places))) - self.variances() / 2
        return self.lifts + wide + self._dense(posterior.root @ rng.standard_normal(len(posterior.root), np.float32))

    def _wide(self, weights: Floats) -> Floats:
        return np.einsum("ij,ij->i", self._regressors.loadings, weights)

    def _dense(self, weights: Floats) -> Floats:
        return self._regressors.dense[:, : len(weights)] @ weights


def lifted(prediction: Prediction, lifts: Floats) -> Prediction:
    """What other outcomes add to the score stays as it is."""
    expected = prediction.expected * np.exp(lifts)
    return replace(prediction, expected=expected, score=prediction.score - prediction.expected + expected)
