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
    def of(cls, times: NDArray[np.int64], split: SplitSettings, end: int) -> "Periods":
        """From the samples' times in order. Samples of one instant stay together."""
        shares = [split.retriever, 1 - split.test - split.validation, 1 - split.test]
        starts = np.append(times, end)[np.ceil(np.multiply(shares, len(times))).astype(int)]
        # However many samples share the first instant, the retriever has them.
        ranker, validation, test = np.maximum(starts, times[0] + 1).tolist()
        return cls(ranker, validation, test, end)
