"""Measuring a trained ranker as it is served: its fit to held-out rows, its latency and its size."""

import math
import time
from collections.abc import Mapping
from typing import Self

import numpy as np

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.cards import CalibrationBin, Card, Cost, Figure
from nextwatch.store.models.heads import CLICK, Prediction
from nextwatch.store.models.inputs import CANDIDATE, RETRIEVAL_SCORE
from nextwatch.store.models.stages import Ranker
from nextwatch.training.dataset import Dataset
from nextwatch.training.metrics import Estimate
from nextwatch.training.rankers import Fitted
from nextwatch.training.ranking import LABEL, PeriodSamples
from nextwatch.training.samples import CLICKED, REQUEST, Samples
from nextwatch.training.scorecard import Judge, Scorecard, groups_of

CANDIDATES = 500

_REQUESTS, _WARM_UP = 25, 4
_IN_LABELS_UNITS = {"rmse", "mae", "predicted_over_actual"}


class HeldOut:
    """Labelled rows, which rankers have not learned from."""

    def __init__(self, rows: Samples, *, in_seconds: bool, are_impressions: bool = True) -> None:
        self._rows, self._in_seconds = rows, in_seconds
        users = rows.texts("user_id").codes
        groups = groups_of(users, rows.times, rows.numbers(REQUEST))
        self._judge = Judge(users, rows.numbers(LABEL), rows.numbers(CLICKED), groups)
        # For clicks XAUC is the AUC. Retrieved candidates are a sample of the negatives, so only their order tells.
        self._idle = set() if in_seconds else {"xauc"}
        self._idle |= set() if are_impressions else {*_IN_LABELS_UNITS, "log_loss", "xauc"}

    @classmethod
    def of(cls, data: Dataset, rows: Samples) -> Self:
        return cls(rows, in_seconds=data.predicts_seconds, are_impressions=data.has_impressions)

    def measures(self) -> list[str]:
        """Those that these rows can give."""
        guess = np.full(len(self._rows), 0.5)
        return list(self._judge.score(guess, guess).without(self._idle).measured)

    def score(self, ranker: Ranker, prediction: Prediction | None = None) -> Scorecard:
        """Unless its `prediction` is given, the rows must have the ranker's features."""
        prediction = prediction or ranker.predict(self._rows.columns, len(self._rows))
        if not np.isfinite(prediction.expected).all():
            raise NextwatchError(f"The ranker {ranker.spec.name} diverged. Lower ranker.learning_rate.")
        scores = self._judge.score(prediction.expected, prediction.chances.get(CLICK)).without(self._idle)
        # The chance of a click can order watch times, but is not one.
        return scores.without(_IN_LABELS_UNITS) if self._in_seconds and ranker.spec.heads.kind == "click" else scores

    def card(self, scores: Scorecard, cost: Cost) -> Card:
        judge = self._judge
        return Card(
            rows=judge.rows,
            users=judge.users,
            groups=judge.groups,
            one_label_groups=judge.one_label_groups,
            fit=figures(scores.estimates),
            calibration=[
                CalibrationBin(rows=part.rows, predicted=part.predicted, actual=figure(part.actual))
                for part in scores.calibration
            ],
            cost=cost,
        )


def card_of(data: Dataset, fitted: Fitted, samples: PeriodSamples) -> Card:
    test = HeldOut.of(data, samples.test)
    return test.card(test.score(fitted.ranker), cost_of(data, fitted, samples))


def cost_of(data: Dataset, fitted: Fitted, samples: PeriodSamples) -> Cost:
    """Requests are as the scorer's: what is the user's or the request's is one row for all candidates."""
    ranker, rows = fitted.ranker, samples.validation if len(samples.validation) else samples.training
    by_video = {*data.store.plan(data.definitions, ranker.spec.inputs.features).by_video, CANDIDATE, RETRIEVAL_SCORE}
    random, seconds = np.random.default_rng(0), []
    for _ in range(_WARM_UP + _REQUESTS):
        drawn = random.integers(len(rows), size=CANDIDATES)
        request = {name: column[drawn if name in by_video else drawn[:1]] for name, column in rows.columns.items()}
        # The thread's own time, which other work on the machine hardly changes.
        began = time.thread_time()
        ranker.predict(request, CANDIDATES)
        seconds.append(time.thread_time() - began)
    size = sum(len(one.model) + sum(t.nbytes for t in one.tables.values()) for one in (ranker, *ranker.segments))
    milliseconds = 1e3 * float(np.median(seconds[_WARM_UP:]))
    return Cost(rows_per_second=fitted.rows_per_second, latency_ms=milliseconds, bytes=size)


def figures(estimates: Mapping[str, Estimate]) -> dict[str, Figure]:
    return {name: figure(estimate) for name, estimate in estimates.items()}


def figure(estimate: Estimate) -> Figure:
    low, high = (end if math.isfinite(end) else None for end in (estimate.low, estimate.high))
    return Figure(value=estimate.value, low=low, high=high)
