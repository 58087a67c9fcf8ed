"""What a log lets the ranker learn from, and from when."""

import logging
from typing import NamedTuple

import numpy as np

from nextwatch.store import clock
from nextwatch.training.periods import Periods
from nextwatch.training.samples import CLICKED, SECONDS, SEEN, Samples
from nextwatch.training.settings import SplitSettings, TrainSettings

logger = logging.getLogger(__name__)

_LEAST_IMPRESSIONS = 20
# A few clicks on what a new service returned are no match for a long log of watches.
_LEAST_SERVED_CLICKS = 1000
# Impressions at the end of a log that should have had so many outcomes, and have none, are still waiting for them.
_MOST_MISSED = 50


class Exposure(NamedTuple):
    """`rows` are the impressions or, where there are none to learn from, the watches."""

    rows: Samples
    periods: Periods
    has_impressions: bool
    predicts_seconds: bool


def choose_exposure(watches: Samples, impressions: Samples, settings: TrainSettings, until: int) -> Exposure:
    """A site may have begun to log impressions or watch times late. The ranker's periods then begin there."""
    split, rules = settings.split, settings.samples
    are_asked_for = rules.source == "own" or rules.negative_rule != "auto"
    are_many = np.count_nonzero(impressions.numbers(CLICKED)) >= min(_LEAST_SERVED_CLICKS, len(watches) / 2)
    if len(impressions) and (impressions.numbers(SEEN).any() or are_asked_for or are_many):
        shown = _exposure(watches, _answered(impressions), split, until, has_impressions=True)
        taken = shown.rows.between(shown.periods.ranker, shown.periods.validation)
        # With no watch times, impressions that were all clicked teach nothing.
        teaches = taken.numbers(SECONDS).any() if shown.predicts_seconds else len(set(taken.numbers(CLICKED))) > 1
        if teaches and len(taken) >= _LEAST_IMPRESSIONS:
            return shown
        logger.warning(
            "The impressions have too few outcomes to learn from, so the ranker learns from retrieved candidates. "
            "Its score is then for one of those, and far lower than for an impression."
        )
    return _exposure(watches, watches, split, until, has_impressions=False)


def _answered(impressions: Samples) -> Samples:
    """Watches may come in nightly batches, while impressions come at once."""
    seconds = impressions.numbers(SECONDS)
    taken = np.flatnonzero(seconds != 0 if (seconds > 0).any() else impressions.numbers(CLICKED))
    if not len(taken):
        return impressions
    last = int(impressions.times[taken[-1]])
    answered = impressions.between(clock.BEGINNING, last + 1)
    if (waiting := len(impressions) - len(answered)) * len(taken) / len(answered) < _MOST_MISSED:
        return impressions
    logger.warning(
        "The %s impressions after %s are left out: none has an outcome yet.", f"{waiting:,}", clock.to_iso(last)
    )
    return answered


def _exposure(watches: Samples, rows: Samples, split: SplitSettings, until: int, *, has_impressions: bool) -> Exposure:
    seconds = rows.numbers(SECONDS)
    timed, unknown = seconds > 0, np.isnan(seconds)
    if timed.any() and unknown.any():
        # Left at 0 seconds, or left out, watches of unknown length would drag every prediction down.
        start = timed.argmax() if unknown[: timed.argmax()].any() else 0
        rows = (rows | {SECONDS: np.where(unknown, seconds[timed].mean(), seconds)})[start:]
    periods = Periods.of(watches.times, split, rows.times[0], until)
    if has_impressions or split.by == "days":
        positives = rows.times[rows.numbers(CLICKED)] if has_impressions else rows.times
        periods = periods.by_days(positives, int(rows.times[-1]), split)
    return Exposure(rows, periods, has_impressions, bool(timed.any()))
