"""Days with no data, or with far more or less than the days before."""

from collections import deque
from collections.abc import Iterator
from statistics import median

from nextwatch.store import clock
from nextwatch.training.checks.report import Day, Finding, some
from nextwatch.training.checks.scope import BASELINE_DAYS, MIN_USERS, Scope, start_of
from nextwatch.training.samples import NO_WATCHES

SWING = 3
MIN_USUAL_ROWS = 50


def findings(scope: Scope) -> Iterator[Finding]:
    missing, unusual = [], []
    for day, before in _with_baseline(scope):
        if not day.events:
            missing.append(day.date)
            continue
        for kind in ("impressions", "clicks", "watches"):
            count, usual = getattr(day, kind), median(getattr(earlier, kind) for earlier in before)
            if usual >= MIN_USUAL_ROWS and not usual / SWING <= count <= usual * SWING:
                unusual.append(f"{day.date} ({count:,} {kind} against {usual:,.0f})")
                break
    if missing:
        message = f"There are no events on {some(missing)}, though the days before were busy."
        yield Finding("missing_days", "problem", message, "Import those days, or check from after them with --since.")
    if unusual:
        message = f"Volume moved more than {SWING}-fold from the days before on {some(unusual)}."
        yield Finding("unusual_volume", "warning", message, "Look for a partial export, or rows logged twice.")
    if not any(day.watches for day in scope.days):
        message = f"There is no watch of {scope.definitions.watch_threshold_seconds:g} s or more to learn from."
        yield Finding("no_watches", "problem", message, NO_WATCHES)
    last = scope.days[-1]
    if scope.until != clock.NEVER and min(scope.until, clock.now()) >= start_of(last) + 2 * clock.DAY:
        message = f"The events end on {last.date}, over a day before --until."
        yield Finding("stale_log", "warning", message, "Import the newer events.")


def _with_baseline(scope: Scope) -> Iterator[tuple[Day, list[Day]]]:
    """Each whole day that follows busy ones, with those. On a quiet site an empty day is no surprise."""
    before: deque[Day] = deque(maxlen=BASELINE_DAYS)
    for day in scope.calendar:
        is_busy = before and median(earlier.users for earlier in before) >= MIN_USERS
        if is_busy and not day.partial and start_of(day) >= scope.since:
            yield day, list(before)
        if day.events and not day.partial:
            before.append(day)
