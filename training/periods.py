"""The split of the log: by time, and within each user's watches."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.clock import BEGINNING, DAY, NEVER
from nextwatch.training.samples import Samples
from nextwatch.training.settings import SplitSettings

_MOST_LAST_WATCHES = 8
# A held-out period has at most this share of the positives up to its end, however short the log.
_MOST_HELD_OUT = 0.25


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

    def by_days(self, positives: NDArray[np.int64], last: int, split: SplitSettings) -> Self:
        """These periods by shares, moved as `split.by` says. From the positives' times in order, and the last sample's.

        The first retriever always keeps its share.
        """
        is_auto = split.by == "auto"
        if split.by == "share" or not len(positives) or (is_auto and last < self.test < self.end):
            return self

        def held_out(stop: int, days: int, by_share: int) -> int:
            if not days:
                return stop
            count = int(positives.searchsorted(stop))
            too_many = positives[: count - int(count * _MOST_HELD_OUT)][-1:]
            start = max([_start(positives, stop, days, split.held_out_positives), *(too_many + 1).tolist()])
            return max(min(start, stop), self.ranker) if not is_auto else min(max(start, by_share), stop)

        test = held_out(last + 1, split.test_days, self.test)
        # By shares, validation would have this many positives.
        count = np.diff(positives.searchsorted([self.validation, self.test]))[0]
        by_share = int(np.append(positives, test)[max(positives.searchsorted(test) - count, 0)]) if count else test
        validation = held_out(test, split.validation_days, self.validation if test == self.test else by_share)
        ranker = _start(
            positives, validation, split.days, split.ample_positives if is_auto else split.training_positives
        )
        validation, test = (self.end if start > last else start for start in (validation, test))
        return self._replace(ranker=max(ranker, self.ranker), validation=validation, test=test)


def _start(positives: NDArray[np.int64], stop: int, days: int, least: int) -> int:
    """Of the period that ends at `stop`: `days` long, or as many more as it takes to have `least` positives."""
    if (count := int(positives.searchsorted(stop))) < least:
        return BEGINNING
    needed = -((int(positives[count - least]) - stop) // DAY) if least else 0
    return stop - max(days, needed) * DAY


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
