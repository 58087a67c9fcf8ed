"""Labels and features that change from one day to the next, or go missing."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.clock import DAY, NEVER
from nextwatch.store.features.columns import REQUEST_TIME, Column
from nextwatch.store.features.definitions import Definitions, StoredView, TransformView
from nextwatch.store.features.profile import has_value
from nextwatch.store.features.vocabulary import Texts
from nextwatch.training.checks.features import Sample, numbers
from nextwatch.training.checks.report import Day, Drift, Finding, some
from nextwatch.training.checks.scope import BASELINE_DAYS, MIN_USERS, Scope, start_of
from nextwatch.training.samples import CLICKED, SECONDS, Samples

BINS = 10
# Added to each bin's share, so that an empty one does not make the index infinite.
EMPTY_BIN = 0.001
CHANCE_MARGIN = 2
WARNING_PSI = 0.25
LABEL_PROBLEM_PSI = 1.0
# A column is lost on a day when under the first share of rows have it, and over the second did before.
LOST_SHARE, USUAL_SHARE = 0.05, 0.5

LABELS = ("watch_seconds", "clicked")

Rows = NDArray[np.intp]


def measure(scope: Scope, sample: Sample) -> tuple[Drift, ...]:
    """Partial days are left out, since the audience changes with the hour."""
    whole = [day for day in scope.calendar if not day.partial]
    worst = []
    for name, rows, column, warm_up in _series(scope, sample):
        warm = start_of(scope.calendar[0]) + warm_up + DAY * bool(warm_up)
        by_day = {
            day.date: _excess_psi(rows, column, today, before)
            for day, today, before in _comparisons(rows, whole, warm, sample.start)
            if column.ndim == 1
        }
        worst += [Drift(name, day, by_day[day], by_day) for day in sorted(by_day, key=by_day.__getitem__)[-1:]]
    return tuple(sorted(worst, key=lambda drift: -drift.psi))


def findings(scope: Scope, sample: Sample, drifts: Sequence[Drift]) -> Iterator[Finding]:
    if lost := list(_lost(scope, sample)):
        remedy = "Look for a renamed column, or for videos and users that were not imported."
        yield Finding("lost_columns", "problem", f"Values went missing: {some(lost)}.", remedy)
    for kind in ("label", "feature"):
        if moved := [d for d in drifts if d.psi > WARNING_PSI and (d.name in LABELS) == (kind == "label")]:
            named = some([f"{drift.name} on {drift.date} (PSI {drift.psi:.2f})" for drift in moved])
            yield Finding(
                f"{kind}_drift",
                "problem" if kind == "label" and moved[0].psi > LABEL_PROBLEM_PSI else "warning",
                f"Values moved away from those of the days before: {named}.",
                "Look for a change of units, logging or audience on that day.",
            )


def _lost(scope: Scope, sample: Sample) -> Iterator[str]:
    """What is counted from events is left out: it thins out after any quiet day."""
    for name, rows, column, warm_up in _series(scope, sample):
        present = has_value(column)
        for day, today, before in () if warm_up else _comparisons(rows, scope.calendar, -NEVER, sample.start):
            share, usual = present[today].mean(), present[before].mean()
            if share < LOST_SHARE and usual > USUAL_SHARE:
                yield f"{name} on {day.date} (in {share:.0%} of rows, down from {usual:.0%})"
                break


def _series(scope: Scope, sample: Sample) -> Iterator[tuple[str, Samples, Column, int]]:
    """Each label and feature: its name, rows, values and warm-up."""
    yield LABELS[0], sample.watches, sample.watches.columns[SECONDS], 0
    yield LABELS[1], sample.impressions, sample.impressions.columns[CLICKED], 0
    for name, column in sample.features.items():
        yield scope.definitions.ref(name), sample.rows, column, _warm_up(scope.definitions, name)


def _warm_up(definitions: Definitions, feature: str) -> int:
    """For how long a feature grows with the log: its longest window, or for ever if it has none or is an age."""
    longest = 0
    for name in definitions.needs([feature]):
        view = definitions.view_of[name]
        if isinstance(view, StoredView) and view.table == "events":
            window = view.features[name].window
            longest = max(longest, window // timedelta(microseconds=1) if window else NEVER)
        if isinstance(view, TransformView) and REQUEST_TIME in view.inputs:
            return NEVER
    return longest


def _comparisons(rows: Samples, days: Sequence[Day], first: int, start: int) -> Iterator[tuple[Day, Rows, Rows]]:
    """Each busy day from `start` on, its rows, and those of the busy days before it, back to `first`."""
    busy: list[Rows] = []
    for day in days:
        if day.users < MIN_USERS or start_of(day) < first:
            continue
        today = np.arange(*rows.times.searchsorted([start_of(day), start_of(day) + DAY]))
        if _distinct(rows, "user_id", today) >= MIN_USERS:
            if busy and start_of(day) >= start:
                yield day, today, np.concatenate(busy[-BASELINE_DAYS:])
            busy.append(today)


def _distinct(rows: Samples, key: str, chosen: Rows) -> int:
    return len(np.unique(rows.texts(key).codes[chosen]))


def _excess_psi(rows: Samples, column: Column, today: Rows, before: Rows) -> float:
    """Over the earlier days' deciles or commonest values, with a bin for the missing."""
    values, present = numbers(column), has_value(column)
    usual = values[before][present[before]]
    terms, counts = np.unique(usual, return_counts=True)
    if isinstance(column, Texts):
        commonest = terms[np.argsort(-counts, kind="stable")[:BINS]]
        bins = (values[:, None] == commonest) @ np.arange(1, len(commonest) + 1)
    else:
        edges = np.quantile(usual, np.arange(1, BINS) / BINS, method="lower") if len(terms) > BINS else terms
        bins = edges.searchsorted(values)
    bins = np.where(present, bins, BINS + 1)
    now, then = (np.bincount(bins[side], minlength=BINS + 2) / len(side) for side in (today, before))
    psi = np.sum((now - then) * np.log((now + EMPTY_BIN) / (then + EMPTY_BIN)))
    # By chance alone the index averages (bins - 1)(1/n + 1/m). One user's or video's rows are alike, and count once.
    sizes = [min(_distinct(rows, key, side) for key in ("user_id", "video_id")) for side in (today, before)]
    chance = (np.count_nonzero(now + then) - 1) * sum(1 / size for size in sizes)
    return max(float(psi - CHANCE_MARGIN * chance), 0.0)
