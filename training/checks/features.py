"""Recent rows with their features from the offline join, and how many have a value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.clock import DAY, NEVER
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME, Column, Columns
from nextwatch.store.features.profile import has_value
from nextwatch.store.features.vocabulary import Texts
from nextwatch.training.checks.report import Coverage, Finding
from nextwatch.training.checks.scope import BASELINE_DAYS, Scope, start_of
from nextwatch.training.content import unfilled_vectors
from nextwatch.training.samples import Samples

SERVICES = ("retrieval", "ranking")
RECENT_DAYS = 28
ROWS_A_DAY = 2000
# The join sorts the whole history of each video it is asked about, so it is asked about this many at most.
MAX_VIDEOS = 2000


@dataclass(frozen=True)
class Sample:
    """Rows of the recent days under check, which begin at `start`, and of the days they are compared with.

    `features` are those of `rows`, which are the impressions, or the watches where there are none.
    """

    start: int
    watches: Samples
    impressions: Samples
    rows: Samples
    features: Columns


def sample(scope: Scope) -> Sample:
    """With the live model's fit, if there is one."""
    store, definitions, seed = scope.store, scope.definitions, scope.settings.seed
    active = [start_of(day) for day in scope.calendar if day.events]
    recent = [day for day in active if day >= scope.since][-RECENT_DAYS:]
    first = active[-len(recent) - BASELINE_DAYS :][0]
    source = scope.sample(first)
    watches = source.watches(0).between(first, NEVER)
    shown = source.impressions(scope.settings.samples.attribution_seconds).between(first, NEVER)
    rows = _thinned(_of_some_videos(shown if len(shown.between(recent[0], NEVER)) else watches, seed), seed)

    listed = [definitions.resolve(ref) for service in SERVICES for ref in definitions.service(service)]
    unread = unfilled_vectors(scope.past, definitions)
    plan = store.plan(definitions, [name for name in listed if name not in unread])
    keys = {name: rows.columns[name] for name in ("user_id", "video_id", REQUEST_TIME, *definitions.request_columns)}
    joined = store.join(plan, keys, store.live_fit(), scope.past.position) if len(rows) else {}
    features = {name: columns.broadcast(column, len(rows)) for name, column in joined.items()}
    return Sample(recent[0], _thinned(watches, seed), _thinned(shown, seed), rows, features)


def coverage(scope: Scope, sample: Sample) -> tuple[Coverage, ...]:
    definitions, checked = scope.definitions, sample.rows.times >= sample.start
    has_fit = scope.store.models.live_id() is not None

    def measure(name: str, column: Column) -> Coverage:
        present = has_value(column)
        # One transform can give fitted and plain features, and only the first kind is empty without a fit.
        if not has_fit and not present.any() and scope.store.plan(definitions, [name]).is_fitted:
            return Coverage(definitions.ref(name), None, False)
        values = np.nan_to_num(numbers(column[present]))
        is_constant = len(values) > 1 and present.all() and (values == values[0]).all()
        return Coverage(definitions.ref(name), float(present.mean()), bool(is_constant))

    return tuple(measure(name, column[checked]) for name, column in sample.features.items() if checked.any())


def findings(coverage: Sequence[Coverage]) -> Iterator[Finding]:
    remedy = "Import what they are computed from, or take them out of the services in feature_repo/."
    if empty := [feature.feature for feature in coverage if feature.share == 0]:
        yield Finding("empty_features", "warning", f"No sampled row has {', '.join(empty)}.", remedy)
    if constant := [feature.feature for feature in coverage if feature.constant]:
        yield Finding("constant_features", "warning", f"Sampled rows are alike in {', '.join(constant)}.", remedy)


def numbers(column: Column) -> NDArray[np.float64]:
    """Texts as their codes, and times in microseconds."""
    return (column.codes if isinstance(column, Texts) else column).astype(np.float64)


def _of_some_videos(rows: Samples, seed: int) -> Samples:
    videos = rows.texts("video_id").codes
    return rows[np.isin(videos, np.random.default_rng(seed).permutation(np.unique(videos))[:MAX_VIDEOS])]


def _thinned(rows: Samples, seed: int) -> Samples:
    """At most ROWS_A_DAY of each day, so that a quiet day is measured as well as it can be."""
    days = rows.times // DAY
    shuffled = np.lexsort((np.random.default_rng(seed).random(len(rows)), days))
    return rows[np.sort(shuffled[np.arange(len(rows)) - days.searchsorted(days) < ROWS_A_DAY])]
