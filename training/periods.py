"""The split of the log: by time, and within each user's watches."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.clock import NEVER
from nextwatch.training.samples import Samples
from nextwatch.training.settings import SplitSettings

_MOST_LAST_WATCHES = 8


class Periods(NamedTuple):
    """Where each period starts. The first retriever learns from what comes before the ranker's."""

    ranker: int
    validation: int
    test: int
    end: int

    @classmethod
    def of(cls, times: NDArray[np.int64], split: SplitSettings, start: int, end: int) -> Self:
        """From the watches' times in order, and the `start` of the ranker's samples. One instant is never split."""

        def after(share: float, times: NDArray[np.int64]) -> int:
            return int(times[place]) if (place := math.ceil(share * len(times))) < len(times) else end

        # However many watches share the first instant, the retriever has them.
        ranker = min(max(after(split.retriever, times), int(times[0]) + 1, int(start)), end)
        sampled = times[times >= start]
        validation, test = (after(share, sampled) for share in (1 - split.test - split.validation, 1 - split.test))
        return cls(ranker, max(validation, ranker), max(test, ranker), end)


class LastWatches:
    """Each user's last few watches, which are held out where the log has no impressions.

    Unlike a late period, they have every user in them, and the retriever is as up to date for them as it is when live.
    """

    def __init__(self, watches: Samples, share: float) -> None:
        users = watches.texts("user_id")
        counts = np.bincount(users.codes, minlength=len(users.vocabulary))
        # Rounding the running total keeps the share right among users with a watch or two.
        held = np.diff(np.ceil(np.cumsum(counts * share)), prepend=0).astype(int)
        held = np.minimum(held, np.minimum(counts, _MOST_LAST_WATCHES))
        times = np.append(watches.times[users.codes.argsort(kind="stable")], NEVER)
        # One instant is never split, and the retriever has the log's first.
        self._starts = np.where(held > 0, times[counts.cumsum() - held], NEVER).clip(watches.times[0] + 1)

    def hold(self, watches: Samples) -> NDArray[np.bool_]:
        return watches.times >= self._starts[watches.texts("user_id").codes]
