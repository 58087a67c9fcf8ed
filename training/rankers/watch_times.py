"""The distribution of watch time among videos of each length, as steps that a ranker gives the chances of passing."""

import logging

import numpy as np

from nextwatch.store.models.heads import ByLength, Floats
from nextwatch.store.models.inputs import NUMBERS, Inputs
from nextwatch.training.rankers.base import Labelled, RankerModel

logger = logging.getLogger(__name__)

# The first threshold is any watch time at all. The others are these quantiles of the watches of videos of like length,
# closer together at the top, where most of the time is.
_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.88, 0.94, 0.98)
_MOST_KNOTS, _WATCHES_A_KNOT = 12, 300


def thresholds_and_gains(rows: Labelled, inputs: Inputs, length: str) -> tuple[ByLength, ByLength]:
    """Watch times that rise along a row, and how much longer a watch is on average for passing each."""
    watches = rows[rows.labels > 0]
    grid = _grid(watches, inputs, length)
    places, seconds = grid.places(watches.batch), watches.labels
    # A watch counts for the two knots around its length, and very little for the others, so that none is empty.
    nearness = [(1 - abs(places - row)).clip(1e-9) * watches.weights for row in range(len(grid.knots) + 1)]
    if grid.knots:
        # Where few watches are of videos of unknown length, all the others make up that row's number.
        lacking = max(_WATCHES_A_KNOT - int(np.sum(places == len(grid.knots))), 0)
        nearness[-1] = nearness[-1] + watches.weights * (lacking / len(watches))
    edges = [[0, *np.quantile(seconds, _SHARES, weights=near, method="inverted_cdf").tolist()] for near in nearness]
    thresholds = grid.model_copy(update={"rows": edges})
    steps = (seconds[:, None] > thresholds.at(watches.batch)).sum(axis=1) - 1
    return thresholds, grid.model_copy(update={"rows": [_gains(seconds, steps, near) for near in nearness]})


def _grid(watches: Labelled, inputs: Inputs, length: str) -> ByLength:
    if inputs.numbers.get(length) == 1:
        column = inputs.column_of(length)
        lengths = watches.batch[NUMBERS][:, column]
        lengths = np.log(lengths[np.isfinite(lengths)].clip(1e-3))
        if (count := min(len(lengths) // _WATCHES_A_KNOT, _MOST_KNOTS)) > 1:
            knots = np.unique(np.quantile(lengths, np.linspace(0.01, 0.99, count), method="nearest"))
            return ByLength(column=column, knots=knots.tolist(), rows=[])
    elif length != RankerModel.model_fields["length"].default:
        logger.warning("ranker.length: the ranker reads no number '%s', so all videos count as equally long.", length)
    return ByLength(column=None, knots=[], rows=[])


def _gains(seconds: Floats, steps: np.ndarray, weights: Floats) -> list[float]:
    totals, counts = (np.bincount(steps, own, len(_SHARES) + 1) for own in (weights * seconds, weights))
    # A step that no watch ended in, as between equal thresholds, adds nothing. The first always adds something.
    means = np.maximum.accumulate((totals / counts.clip(1e-300)).clip(1e-6))
    return np.diff(means, prepend=0).tolist()
