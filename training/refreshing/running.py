"""Whether `daily` has a run to do, and what that takes over from the last."""

from collections.abc import Callable, Collection, Mapping
from datetime import date
from typing import Any

from nextwatch.store import clock, runs
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.runs import Exit, Run
from nextwatch.store.workspace import Workspace
from nextwatch.training.refreshing import days, screening
from nextwatch.training.refreshing.refresher import served_models
from nextwatch.training.refreshing.settings import DailySettings
from nextwatch.training.refreshing.steps import Audited, Runner

_NO_RUN = Run(started_at=0, outcome="waiting")


def daily(
    workspace: Workspace,
    settings: Mapping[str, Any] | None = None,
    *,
    audit: Callable[..., Audited],
    again: bool = False,
    trust: Collection[date] = (),
    skip: Collection[date] = (),
) -> Run:
    """Check and audit the new days, then renew the live model and each arm's. The last whole day is held out.

    It does nothing if that day has had its run, and finishes one that was cut short. Raises `runs.Busy` beside another.

    settings: Laid over the workspace's `[daily]` section.
    audit: `nextwatch.serving.audit`, which training cannot import.
    again: Run even so, and check the days that were set aside once more.
    trust: Days to learn from, whatever the checks say.
    skip: Days to set aside, whatever the checks say.
    """
    if both := set(trust) & set(skip):
        raise NextwatchError(f"{min(both)} is both trusted and skipped. Choose one.")
    options = DailySettings.parse(workspace.settings("daily", settings), "daily.")
    with runs.alone(workspace):
        store, earlier = FeatureStore(workspace), runs.recent(workspace)
        whole = dict([*days.with_events(workspace.log).items()][-screening.CHECKED_DAYS :])
        day, last = next(reversed(whole), None), next(iter(earlier), _NO_RUN)
        is_changed = again or not (set(trust) <= set(last.trusted) and set(skip) <= set(last.skipped))
        is_changed |= day in screening.grown(last, whole)
        # A run that only waited does not open the day again, or the next would undo a rollback.
        done = next((run for run in earlier if run.outcome != "waiting"), last)
        done = done if done.outcome == "promoted" else last
        if done.day == day and done.is_final and not is_changed:
            return _with_alarm(store, options, done.model_copy(update={"is_repeat": True}))
        record = _after(workspace, last, day, set(trust), set(skip), goes_on=not is_changed)
        return _with_alarm(store, options, Runner(store, options, record, earlier, whole, again).run(audit))


def _after(workspace: Workspace, last: Run, day: date | None, trust: set[date], skip: set[date], goes_on: bool) -> Run:
    """Open the record that follows the `last`. It takes over the work of one that was cut short."""
    goes_on &= last.day == day and last.outcome in ("running", "failed")
    record = Run(
        started_at=max(clock.now(), last.started_at + 1),
        day=day,
        checked=last.checked if goes_on else (),
        refreshes=last.refreshes if goes_on else (),
        checked_through=last.checked_through,
        events=last.events,
        set_aside=tuple(sorted({*last.set_aside, *skip} - trust)),
        skipped=tuple(sorted({*last.skipped, *skip} - trust)),
        trusted=tuple(sorted({*last.trusted, *trust} - skip)),
    )
    runs.save(workspace, record)
    if last.outcome == "running":
        cut_short = {"outcome": "failed", "reason": "It was cut short.", "exit_code": Exit.FAILED}
        runs.save(workspace, last.model_copy(update=cut_short))
    elif last.outcome == "waiting" and not last.checked:
        runs.delete(workspace, last)
    return record


def _with_alarm(store: FeatureStore, options: DailySettings, run: Run) -> Run:
    """It goes by the clock, so that it also sounds when no data arrives and there is nothing to run on."""
    models = [store.models.manifest(model) for model in served_models(store).values() if model]
    oldest = min(models, key=lambda model: model.created_at, default=None)
    if run.exit_code or not oldest or (age := (clock.now() - oldest.created_at) / clock.DAY) <= options.stale_days:
        return run
    reason = f"{run.reason} {oldest.id} is served, and was trained {age:.0f} days ago."
    return run.model_copy(update={"exit_code": Exit.STALE, "reason": reason})
