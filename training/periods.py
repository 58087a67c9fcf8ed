"""The split of the log by time."""

import math
from typing import NamedTuple, Self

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
    def of(cls, times: NDArray[np.int64], split: SplitSettings, start: int, end: int, *, has_impressions: bool) -> Self:
        """From the watches' times in order, and the `start` of the ranker's samples. One instant is never split."""

        def after(share: float, times: NDArray[np.int64]) -> int:
            return int(times[place]) if (place := math.ceil(share * len(times))) < len(times) else end

        first = split.retriever or (0.2 if has_impressions else 0.6)
        # However many watches share the first instant, the retriever has them.
        ranker = min(max(after(first, times), int(times[0]) + 1, int(start)), end)
        sampled = times[times >= start]
        validation, test = (after(share, sampled) for share in (1 - split.test - split.validation, 1 - split.test))
        return cls(ranker, max(validation, ranker), max(test, ranker), end)
