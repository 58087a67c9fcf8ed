"""Picking the highest scores without sorting them all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def best(scores: NDArray[np.floating[Any]], count: int) -> NDArray[np.intp]:
    """The places of the highest scores along the last axis, highest first."""
    if (spare := scores.shape[-1] - count) <= 0:
        return np.argsort(-scores, kind="stable")
    top = np.sort(np.argpartition(scores, -count)[..., spare:])
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, -1), kind="stable"), -1)
