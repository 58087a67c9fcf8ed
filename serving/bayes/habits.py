"""How long a site's watches are, and how late it hears of them, for each doubling of a video's length.

The first says how much an impression can tell. The second says how much of its watch time should be in by now.
"""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving.arrays import Floats
from nextwatch.store.clock import SECOND

# Band n is from 2**(n - 1) seconds up to 2**n. Band 0 is for an unknown length.
_BANDS = 17
_UNKNOWN_SECONDS = 60
_TRIMMED = 0.995
# Beside recent delays, those of the past count for this many long watches.
_PAST_UNITS = 10


class _Arrivals(NamedTuple):
    """Sorted delays, and how much was heard of after each, in units."""

    delays: Floats
    weights: Floats

    @classmethod
    def of(cls, delays: Floats, weights: Floats) -> Self:
        order = delays.argsort()
        return cls(delays[order].clip(0), weights[order])

    def share_by(self, ages: Floats) -> Floats:
        return np.interp(ages, np.append(-1, self.delays), np.append(0, self.weights.cumsum() / self.weights.sum()))


class Habits:
    def __init__(self, lengths: Floats, amounts: Floats, delays: Floats, *, in_seconds: bool) -> None:
        """From past impressions that earned something: seconds, or one click. Delays are in microseconds.

        Each band also gets one watch of half the video, heard of as it ends, which stands in where there is no other.
        """
        bands, self._units, self._arrivals = _bands(lengths), np.empty(_BANDS), list[_Arrivals]()
        for band in range(_BANDS):
            half = 2 ** (band - 1.5) if band else _UNKNOWN_SECONDS
            own = np.append(amounts[bands == band], half if in_seconds else 1)
            own = own.clip(max=max(np.quantile(own, _TRIMMED, method="lower"), 3 * own[-1]))
            waits = np.append(delays[bands == band], half * SECOND if in_seconds else 0)
            self._units[band] = own @ own / own.sum()
            self._arrivals.append(_Arrivals.of(waits, own / self._units[band]))

    def lately(self, lengths: Floats, counts: Floats, delays: Floats) -> Self:
        """With the delays of recent impressions, which earned these `counts` of units and have little more to come.

        Delays change with what is served: on a better page users watch more videos, one after another.
        """
        habits, bands = copy(self), _bands(lengths)
        habits._arrivals = [
            _Arrivals.of(
                np.append(past.delays, delays[bands == band]),
                np.append(past.weights * min(_PAST_UNITS / past.weights.sum(), 1), counts[bands == band]),
            )
            for band, past in enumerate(self._arrivals)
        ]
        return habits

    def units(self, lengths: Floats) -> Floats:
        """Measured in these, what an impression earns has a variance of at most about its mean, at any click rate."""
        return self._units[_bands(lengths)]

    def arrived(self, lengths: Floats, ages: Floats, amounts: Floats) -> Floats:
        """The share of what they will earn that impressions of these ages have reported, on average.

        One that has earned much is taken to be half done at least. A watch that came sooner than any had before
        would otherwise be infinitely more than was due.
        """
        bands, shares = _bands(lengths), np.empty(len(ages))
        for band, arrivals in enumerate(self._arrivals):
            shares[bands == band] = arrivals.share_by(ages[bands == band])
        return np.maximum(shares, (amounts / self.units(lengths)).clip(max=1) / 2)


def _bands(lengths: Floats) -> NDArray[np.intp]:
    return np.where(lengths > 0, np.frexp(lengths)[1].clip(1, _BANDS - 1), 0).astype(np.intp)
