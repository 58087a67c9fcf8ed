"""A ranker's fit to held-out impressions, with intervals over users, alone or paired with another's."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextwatch.store.clock import DAY
from nextwatch.store.features.folds import run_starts
from nextwatch.training.metrics import Array, Estimate, Measured, ordered_pairs


class Measure(NamedTuple):
    title: str
    # 1 where more is better, -1 where less is, and 0 where neither is.
    direction: int
    most: float


MEASURES = {
    "auc": Measure("AUC", 1, 1),
    "log_loss": Measure("log loss", -1, np.inf),
    "grouped_auc": Measure("grouped AUC", 1, 1),
    "xauc": Measure("XAUC", 1, 1),
    "rmse": Measure("RMSE", -1, np.inf),
    "mae": Measure("MAE", -1, np.inf),
    "pair_loss": Measure("pair loss", -1, 1),
    "predicted_over_actual": Measure("predicted ÷ actual", 0, np.inf),
}

_LEAST_CHANCE = 1e-7


@dataclass(frozen=True)
class Bin:
    """Rows with similar predictions: the mean of those, and of what happened."""

    rows: int
    predicted: float
    actual: Estimate


@dataclass(frozen=True)
class Scorecard:
    """By the names in `MEASURES`, less those that the rows or the predictor cannot give."""

    measured: dict[str, Measured]
    calibration: list[Bin]

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {name: own.estimate(0, MEASURES[name].most) for name, own in self.measured.items()}

    def without(self, names: Container[str]) -> "Scorecard":
        """The deciles go with `predicted_over_actual`."""
        measured = {name: own for name, own in self.measured.items() if name not in names}
        return Scorecard(measured, [] if "predicted_over_actual" in names else self.calibration)

    def minus(self, other: "Scorecard") -> dict[str, Estimate]:
        """Paired differences. Both must come from one `Judge`."""
        shared = (name for name in self.measured if name in other.measured)
        return {name: (self.measured[name] - other.measured[name]).estimate() for name in shared}


def groups_of(users: Array, times: Array, requests: Array | None = None) -> Array:
    """Numbers the sets of impressions that compete: those of one request, where its key is not 0.

    If most other rows share their instant with another of their user's, those are pages too. Failing that, a group is
    a user's day. A longer span would punish real-time features, which move all of a user's scores together.
    """
    requests = np.zeros_like(times) if requests is None else requests
    is_loose = requests == 0
    pages = _numbered(users, requests, times * is_loose)
    if 2 * np.count_nonzero(np.bincount(pages)[pages[is_loose]] > 1) >= is_loose.sum():
        return pages
    return _numbered(users, requests, times // DAY * is_loose)


def _numbered(*keys: Array) -> Array:
    order, numbers = np.lexsort(keys), np.empty(len(keys[0]), np.intp)
    numbers[order] = run_starts(*(key[order] for key in keys)).cumsum() - 1
    return numbers


class Judge:
    """Held-out impressions, on which any number of predictors can be scored.

    users: Any ids. Rows of one user may depend on each other in any way.
    labels: What `expected` predicts: seconds, or else clicks. A row with NaN counts only towards the click's measures.
    groups: From `groups_of`. By default, each user's rows.
    """

    def __init__(self, users: Array, labels: Array, clicked: Array, groups: Array | None = None) -> None:
        ids, self._users = np.unique(users, return_inverse=True)
        self.rows, self.users = len(users), len(ids)
        self._known = ~np.isnan(labels)
        self._labels = np.where(self._known, labels, 0).astype(float)
        self._clicked = clicked.astype(bool)
        self._groups = self._users if groups is None else np.unique(groups, return_inverse=True)[1]

    @cached_property
    def _mixed(self) -> Array:
        clicks = np.bincount(self._groups, self._clicked)
        mixed: Array = (clicks > 0) & (clicks < np.bincount(self._groups))
        return mixed

    @property
    def groups(self) -> int:
        return len(self._mixed)

    @property
    def one_label_groups(self) -> int:
        """Those that grouped AUC and the pair loss leave out."""
        return int((~self._mixed).sum())

    def score(self, expected: Array, click: Array | None = None) -> Scorecard:
        """Without the chance of a `click` there is no log loss, and the two AUCs go by `expected`."""
        if not all(np.isfinite(values).all() for values in (expected, click) if values is not None):
            raise ValueError("A prediction is missing or infinite.")
        expected, known = expected.astype(float), self._known
        for_clicks = expected if click is None else click
        errors = (expected - self._labels) * known
        squared = self._ratio(errors**2, known)
        measured = {
            "auc": self._concordance(self._clicked, for_clicks, slice(None)),
            "log_loss": None if click is None else self._log_loss(click),
            "grouped_auc": self._grouped_auc(for_clicks),
            "xauc": self._concordance(self._labels, expected, known),
            "rmse": squared and Measured(squared.value**0.5, np.sqrt(squared.without.clip(0))),
            "mae": self._ratio(abs(errors), known),
            "pair_loss": self._pair_loss(expected),
            "predicted_over_actual": self._ratio(expected * known, self._labels),
        }
        return Scorecard({name: own for name, own in measured.items() if own}, self._calibration(expected))

    def _by_user(self, values: Array, rows: Array | slice = slice(None)) -> Array:
        return np.bincount(self._users[rows], values, self.users)

    def _ratio(self, above: Array, below: Array) -> Measured | None:
        return Measured.ratio(self._by_user(above), self._by_user(below))

    def _concordance(self, actual: Array, predicted: Array, rows: Array | slice) -> Measured | None:
        every = ordered_pairs(actual[rows], predicted[rows])
        own = ordered_pairs(actual[rows], predicted[rows], self._users[rows])
        # A pair is counted at both of its rows, and goes with the user of either.
        right, pairs = (self._by_user(2 * a - b, rows) for a, b in zip(every, own, strict=True))
        return Measured.ratio(right, pairs, (every[0].sum(), every[1].sum()))

    def _log_loss(self, click: Array) -> Measured | None:
        chance = np.where(self._clicked, click, 1 - click.astype(float)).clip(_LEAST_CHANCE, 1)
        return self._ratio(-np.log(chance), np.ones(self.rows))

    def _grouped_auc(self, predicted: Array) -> Measured | None:
        """Each group's AUC, weighted by its rows."""
        right, pairs = (np.bincount(self._groups, n) for n in ordered_pairs(self._clicked, predicted, self._groups))
        return self._ratio((right / pairs.clip(1))[self._groups], self._mixed[self._groups])

    def _pair_loss(self, expected: Array) -> Measured | None:
        """Over a group's pairs of a clicked and an unclicked row: the share of watch time that is misplaced."""
        right, pairs = ordered_pairs(self._clicked, expected, self._groups)
        weights = self._labels * self._clicked
        return self._ratio(weights * (pairs - right), weights * pairs)

    def _calibration(self, expected: Array) -> list[Bin]:
        """By decile of the prediction. Equal predictions share a bin, so there may be fewer than ten."""
        if not self._known.any():
            return []
        deciles = np.quantile(expected[self._known], np.arange(1, 10) / 10).searchsorted(expected)
        masks = (self._known & (deciles == decile) for decile in range(10))
        return [
            Bin(int(mask.sum()), float(expected[mask].mean()), actual.estimate(0))
            for mask in masks
            if (actual := self._ratio(self._labels * mask, mask))
        ]
