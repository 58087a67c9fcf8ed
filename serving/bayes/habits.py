"""How long a site's watches are, and how late it hears of them, for each doubling of a video's length.

The first says how much an impression can tell. The second says how much of its watch time should be in by now.
"""

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.clock import SECOND

Floats = NDArray[np.float64]

# Band n is from 2**(n - 1) seconds up to 2**n. Band 0 is for an unknown length.
_BANDS = 17
_UNKNOWN_SECONDS = 60
_TRIMMED = 0.995


class Habits:
    def __init__(self, lengths: Floats, amounts: Floats, delays: Floats, *, in_seconds: bool) -> None:
        """From past impressions that earned something: seconds, or one click. Delays are in microseconds.

        Each band also gets one watch of half the video, heard of as it ends, which stands in where there is no other.
        """
        bands, self._units, self._arrivals = _bands(lengths), np.empty(_BANDS), []
        for band in range(_BANDS):
            half = 2 ** (band - 1.5) if band else _UNKNOWN_SECONDS
            own = np.append(amounts[bands == band], half if in_seconds else 1)
            own = own.clip(max=max(np.quantile(own, _TRIMMED, method="lower"), 3 * own[-1]))
            waits = np.append(delays[bands == band], half * SECOND if in_seconds else 0).clip(0)
            order = waits.argsort()
            self._units[band] = own @ own / own.sum()
            self._arrivals.append((waits[order], own[order].cumsum() / own.sum()))

    def units(self, lengths: Floats) -> Floats:
        """Measured in these, what an impression earns has a variance of at most about its mean, at any click rate."""
        return self._units[_bands(lengths)]

    def arrived(self, lengths: Floats, ages: Floats, amounts: Floats) -> Floats:
        """The share of what they will earn that impressions of these ages have reported, on average.

        One that has earned much is taken to be half done at least. A watch that came sooner than any had before
        would otherwise be infinitely more than was due.
        """
        bands, shares = _bands(lengths), np.empty(len(ages))
        for band, (waits, share) in enumerate(self._arrivals):
            shares[bands == band] = np.interp(ages[bands == band], np.append(-1, waits), np.append(0, share))
        return np.maximum(shares, (amounts / self.units(lengths)).clip(max=1) / 2)


def _bands(lengths: Floats) -> NDArray[np.intp]:
    return np.where(lengths > 0, np.frexp(lengths)[1].clip(1, _BANDS - 1), 0).astype(np.intp)
