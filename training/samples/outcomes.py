"""Labels for likes, dislikes and conversions, of which the last may still be on their way."""

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.clock import DAY
from nextwatch.training.samples.rows import OUTCOMES, Samples
from nextwatch.training.settings import SampleSettings

Floats = NDArray[np.floating]


def with_outcomes(rows: Samples, settings: SampleSettings, end: int, seed: int) -> Samples:
    """Turn each outcome's column from its delay in days, or NaN, into its label. The log runs up to `end`."""
    labels = dict(rows.columns)
    for event, name in OUTCOMES.items():
        if name not in labels:
            continue
        delays = np.asarray(labels.pop(name))
        if not (happened := ~np.isnan(delays)).any():
            continue
        # A site may have begun to log this event late.
        is_known = rows.times >= rows.times[happened.argmax()] - DAY
        if event == "convert":
            ages = (end - rows.times[is_known]) / DAY
            is_known[is_known] = _counted(ages, delays[is_known], settings, seed)
        labels[name] = np.where(is_known, happened, np.nan).astype(np.float32)
    return Samples(labels)


def _counted(ages: Floats, delays: Floats, settings: SampleSettings, seed: int) -> NDArray[np.bool_]:
    """The rows that `late_conversions` learns from. One is open until it is `conversion_days` old."""
    is_closed = ages >= settings.conversion_days
    if settings.late_conversions == "drop_open":
        return is_closed
    if settings.late_conversions == "ignore":
        return np.ones(len(ages), bool)
    # Thinning the negatives as the delay has thinned the positives leaves the odds nearly as they will end up.
    drawn = np.random.default_rng([seed, 1]).random(len(ages)) < share_arrived(ages, delays, settings.conversion_days)
    counted: NDArray[np.bool_] = is_closed | drawn | ~np.isnan(delays)
    return counted


def share_arrived(ages: Floats, delays: Floats, longest: float) -> Floats:
    """For rows from oldest to newest: the share of conversions that have come by each one's age.

    A delay can show only in rows at least that old, so each counts as one among those.
    """
    known = np.sort(delays[delays <= longest])
    if not len(known):
        return np.zeros(len(ages))
    old_enough = len(ages) - ages[::-1].searchsorted(known)
    arrived = np.append(0, np.cumsum(1 / old_enough.clip(1)))
    return np.asarray(arrived[known.searchsorted(ages, "right")] / arrived[-1])
