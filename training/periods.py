"""The split of the log by time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextwatch.training.settings import SplitSettings


class Periods(NamedTuple):
    """Where each period starts. The first retriever learns from what comes before the ranker's."""

    ranker: int
    validation: int
    test: int
    end: int

    @classmethod
    def of(cls, times: NDArray[np.int64], split: SplitSettings, end: int, *, has_impressions: bool) -> "Periods":
        """From the watches' times in order. Watches of one instant stay together."""
        first = split.retriever or (0.2 if has_impressions else 0.6)
        shares = [first, 1 - split.test - split.validation, 1 - split.test]
        starts = np.append(times, end)[np.ceil(np.multiply(shares, len(times))).astype(int)]
        # However many watches share the first instant, the retriever has them.
        ranker, validation, test = np.maximum(starts, times[0] + 1).tolist()
        return cls(ranker, validation, test, end)
