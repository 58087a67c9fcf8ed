"""The mode and the variances of a Poisson regression whose weights drift.

Each weight has a value in each of a few epochs. Under the prior it is standard normal, and its values at two times
have a correlation that halves with every half-life between them: an Ornstein-Uhlenbeck process. So a weight with
much data follows its latest, one with little pools it over days, and one with none goes back to 0.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from nextwatch.serving.arrays import Floats

# The age at which each epoch ends, in half-lives. The first is the present.
EPOCH_ENDS = 2.0 ** np.arange(-5, 2)
EPOCHS = len(EPOCH_ENDS)

_MIDDLES = EPOCH_ENDS - np.diff(EPOCH_ENDS, prepend=0) / 2
# It is tridiagonal, as the process has no memory.
PRIOR_PRECISION = np.linalg.inv(0.5 ** np.abs(_MIDDLES[:, None] - _MIDDLES))

_MOST_STEPS, _MOST_HALVINGS, _MOST_ITERATIONS = 30, 30, 100
# A step this short, in squared standard deviations of the posterior, is the last.
_LAST_STEP = 0.5


class Solution(NamedTuple):
    # Shape (epochs, weights).
    mode: Floats
    # Of each weight in the present, given the other weights.
    variances: Floats
    # The fitted mean of each row's count.
    rates: Floats


def solve(
    places: NDArray[np.integer],
    values: Floats,
    epochs: NDArray[np.integer],
    counts: Floats,
    exposures: Floats,
    start: Floats,
) -> Solution:
    """A row's count has the mean `exposure * exp(values @ weights[epoch, places])`. Counts need not be whole.

    It is Newton's method from `start`. The objective is strictly convex, so that only affects how long it takes.
    """
    rows, width = places.shape
    layout = (places + start.shape[1] * epochs[:, None]).ravel().astype(np.int32), np.arange(rows + 1) * width
    design = sparse.csr_array((values.ravel(), *layout), (rows, start.size))
    squares = sparse.csr_array((design.data**2, design.indices, design.indptr), design.shape)

    def evaluate(weights: Floats) -> tuple[float, Floats]:
        lifts = design @ weights.ravel()
        rates = exposures * np.exp(lifts.clip(max=50))
        return rates.sum() - counts @ lifts + np.vdot(weights, PRIOR_PRECISION @ weights) / 2, rates

    weights, (loss, rates) = start, evaluate(start)
    for _ in range(_MOST_STEPS):
        descent = design.T @ (counts - rates) - (PRIOR_PRECISION @ weights).ravel()
        step = _newton_step(design, rates, _pivots(squares.T @ rates), descent)
        for halvings in range(_MOST_HALVINGS):
            if (trial := evaluate(moved := weights + step.reshape(start.shape) / 2**halvings))[0] <= loss:
                weights, (loss, rates) = moved, trial
                break
        if step @ descent < _LAST_STEP:
            break
    return Solution(weights, 1 / _pivots(squares.T @ rates)[0], rates)


def _pivots(information: Floats) -> Floats:
    """Eliminates each weight's epochs from the oldest on, as a Kalman filter would. Row 0 is then a precision."""
    pivots = information.reshape(EPOCHS, -1) + PRIOR_PRECISION.diagonal()[:, None]
    for epoch in reversed(range(EPOCHS - 1)):
        pivots[epoch] -= PRIOR_PRECISION[epoch, epoch + 1] ** 2 / pivots[epoch + 1]
    return pivots


def _newton_step(design: sparse.csr_array, rates: Floats, pivots: Floats, descent: Floats) -> Floats:
    """By conjugate gradients, preconditioned with the exact step for weights that share no row."""
    transposed, links = design.T, PRIOR_PRECISION.diagonal(1)

    def curvature(step: Floats) -> Floats:
        return transposed @ (rates * (design @ step)) + (PRIOR_PRECISION @ step.reshape(pivots.shape)).ravel()

    def each_alone(residual: Floats) -> Floats:
        step = residual.reshape(pivots.shape) / pivots
        for epoch in reversed(range(EPOCHS - 1)):
            step[epoch] -= links[epoch] * step[epoch + 1] / pivots[epoch]
        for epoch in range(1, EPOCHS):
            step[epoch] -= links[epoch - 1] * step[epoch - 1] / pivots[epoch]
        return step.ravel()

    hessian, guess = (LinearOperator((pivots.size,) * 2, apply, dtype=float) for apply in (curvature, each_alone))
    return cg(hessian, descent, rtol=0.05, maxiter=_MOST_ITERATIONS, M=guess)[0]
