"""Ids and skewed shares, for data that is drawn without the simulator."""

from collections.abc import Iterable

import numpy as np


def ids(prefix: str, numbers: Iterable[int]) -> np.ndarray:
    return np.array([f"{prefix}{number}" for number in numbers], object)


def shares(weights: np.ndarray, first: float = 0) -> np.ndarray:
    """They sum to 1. The first gets the share `first` on top of its own."""
    own = weights / weights.sum() * (1 - first)
    own[0] += first
    return own


def zipf(count: int) -> np.ndarray:
    """Weights that fall with rank."""
    return 1 / (np.arange(count) + 10)
