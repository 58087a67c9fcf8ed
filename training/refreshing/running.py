"""One run of `daily`, from the lock to the record."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from functools import cache, partial
from typing import Any, Protocol

from nextwatch.store import applying, clock, runs, served_merging
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.runs import Exit, Refresh, Run
from nextwatch.store.workspace import Workspace
from nextwatch.training.refreshing import days
from nextwatch.training.refreshing.judging import Recent
from nextwatch.training.refreshing.refresher import Refresher, served_models
from nextwatch.training.refreshing.screening import screen
from nextwatch.training.refreshing.settings import DailySettings
from nextwatch.training.refreshing.tidying import tidy

logger = logging.getLogger(__name__)

# At most so many days are checked by one run, and so many before a first model.
_CHECKED_DAYS, _CHECKED_FIRST = 28, 7
# A day is checked again once it has this many times the events that it had.
_GROWTH = 1.1
# A model that has learned the day up to this time of it can be judged on the rest.
_LATEST_START = clock.DAY // 2
# Servers still look requests up in the newest files.
_LEFT_UNMERGED = 3 * clock.HOUR
_REMEDY = "Mend it and run `nextwatch daily --again`, or if it is sound, `nextwatch daily --trust {}`."
_NO_RUN = Run(started_at=0, outcome="waiting")


class Audited(Protocol):
    requests: int
    values: int
    mismatches: int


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
        whole = dict([*days.with_events(workspace.log).items()][-_CHECKED_DAYS:])
        day, last = next(reversed(whole), None), next(iter(earlier), _NO_RUN)
        is_changed = again or not (set(trust) <= set(last.trusted) and set(skip) <= set(last.skipped))
        is_changed |= day in _grown(last, whole)
        # A run that only waited does not open the day again, or the next would undo a rollback.
        done = next((run for run in earlier if run.outcome != "waiting"), last)
        done = done if done.outcome == "promoted" else last
        if done.day == day and done.is_final and not is_changed:
            return _with_alarm(store, options, done.model_copy(update={"is_repeat": True}))
        record = _after(workspace, last, day, set(trust), set(skip), goes_on=not is_changed)
        runner = _Runner(store, options, record, earlier, whole, again)
        try:
            runner.run(audit)
        except BaseException as error:
            runner.note(outcome="failed", reason=_cause(error), exit_code=Exit.FAILED, finished_at=clock.now())
            raise
        runner.note(finished_at=clock.now())
        return _with_alarm(store, options, runner.record)


def _grown(run: Run, whole: Mapping[date, int]) -> set[date]:
    """The days that are no longer what was checked, such as one that ended before its import came."""
    passed = {day for day in whole if day <= (run.checked_through or date.min)} - {*run.trusted, *run.skipped}
    return {day for day in passed if whole[day] > _GROWTH * run.events.get(day, 0)}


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


class _Runner:
    def __init__(
        self,
        store: FeatureStore,
        options: DailySettings,
        record: Run,
        earlier: list[Run],
        whole: dict[date, int],
        again: bool,
    ) -> None:
        self._store, self._workspace, self._options, self.record = store, store.workspace, options, record
        self._earlier, self._whole, self._again = earlier, whole, again

    def note(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update=changes)
        runs.save(self._workspace, self.record)

    def run(self, audit: Callable[..., Audited]) -> None:
        if (day := self.record.day) is None:
            return self.note(outcome="waiting", reason="The log has no day that has ended.")
        if self._store.models.live_id() is None:
            applying.apply(self._workspace)
        self._store.materialize()
        refreshes, learned = self._plan()
        starts = [max(until, days.start(day)) for until in learned]
        if all(r.old and start > days.start(day) + _LATEST_START for r, start in zip(refreshes, starts, strict=True)):
            self._check(first=date.max)
            reason = f"What is served has learned from {day} already. The next whole day can judge a new model."
            return self._conclude("waiting", [reason])

        first = days.of(min(learned)) if min(learned) > clock.BEGINNING else day - (_CHECKED_FIRST - 1) * days.ONE
        first = max(first, day - (_CHECKED_DAYS - 1) * days.ONE)
        with self._step("check"):
            self._check(first)
        with self._step("audit"):
            since = min([day, *(checked.day for checked in self.record.checked)])
            report = audit(self._workspace, since=clock.to_datetime(days.start(since)))
            self.note(audit={name: getattr(report, name) for name in ("requests", "values", "mismatches")})
        with self._step("merge"):
            self.note(freed_bytes=served_merging.merge(self._workspace, clock.now() - _LEFT_UNMERGED))
        if reason := self._refusal():
            self.note(outcome="refused", reason=reason, exit_code=Exit.DATA)
        else:
            with self._step("train"):
                self._refresh(refreshes, starts, days.start(day))
        with self._step("tidy"):
            freed = tidy(self._store, [self.record, *self._earlier], self._options.keep_models)
            return self.note(freed_bytes=self.record.freed_bytes + freed)

    def _plan(self) -> tuple[list[Refresh], list[int]]:
        """One refresh for each served model, and up to when that has learned. Those that were begun are taken up."""
        known = {model.id: model for model in self._store.models.manifests()}
        refreshes = [r for r in self.record.refreshes if {r.old, *r.trained} - {None} <= known.keys() and r.trained]
        places: dict[str | None, list[str]] = {}
        for place, model in served_models(self._store).items():
            if not any(place in refresh.serves and model in (refresh.old, refresh.new) for refresh in refreshes):
                places.setdefault(model, []).append(place)
        refreshes += [Refresh(serves=tuple(serves), old=model) for model, serves in places.items()]
        log = self._workspace.log
        return refreshes, [days.learned_until(log, known[r.old]) if r.old else clock.BEGINNING for r in refreshes]

    def _check(self, first: date) -> None:
        """The new days from the `first` on, and any earlier one whose check no longer holds."""
        record, through = self.record, self.record.checked_through or date.min
        due = {day for day in self._whole if day >= first and (day > through or (self._again and day == record.day))}
        due |= _grown(record, self._whole) | (self._whole.keys() & record.set_aside if self._again else set())
        self.note(events={day: record.events.get(day, 0 if day in due else n) for day, n in self._whole.items()})
        for day in sorted(due - {*record.trusted, *record.skipped}):
            logger.info("Checking %s", day)
            checked = screen(self._workspace, day, self.record.set_aside)
            set_aside = set(self.record.set_aside) - {day} | ({day} if checked.is_set_aside else set())
            through = max(through, day)
            self.note(
                checked=(*self.record.checked, checked),
                set_aside=tuple(sorted(set_aside)),
                checked_through=through,
                events=self.record.events | {day: self._whole[day]},
            )

    def _refusal(self) -> str:
        if self.record.audit and (mismatches := self.record.audit["mismatches"]):
            return f"The audit found {mismatches:,} mismatches. `nextwatch audit` names them."
        if (day := self.record.day) not in self.record.set_aside:
            return ""
        return self._bad_days() or f"{day} is set aside. {_REMEDY.format(day)}"

    def _bad_days(self) -> str:
        return " ".join(
            f"{one.day} is set aside for {', '.join(f.check for f in one.findings if f.severity == 'problem')}. "
            + _REMEDY.format(one.day)
            for one in self.record.checked
            if one.is_set_aside
        )

    def _refresh(self, refreshes: list[Refresh], starts: list[int], midnight: int) -> None:
        """One model's failure does not keep the others from being renewed."""

        def save(place: int, refresh: Refresh) -> None:
            refreshes[place] = refresh
            self.note(refreshes=tuple(refreshes))

        def end(place: int, **changes: str) -> None:
            save(place, refreshes[place].model_copy(update=changes))

        recent = cache(partial(Recent, self._store, self._options, midnight + clock.DAY))
        for place, start in enumerate(starts):
            if (refresh := refreshes[place]).outcome in ("kept", "promoted"):
                save(place, refresh)
            elif start > midnight + _LATEST_START:
                end(place, outcome="waiting", reason=f"{refresh.old} has learned from {self.record.day} already.")
            else:
                try:
                    Refresher(recent(), self._options, self._earlier, start, refresh, partial(save, place)).run()
                except Exception as error:
                    logger.error("%s could not be renewed: %r", " and ".join(refresh.serves), error)
                    end(place, outcome="failed", reason=f"{refresh.old or 'The first model'}: {_cause(error)}")
        outcome = next(name for name in ("failed", "promoted", "kept") if any(r.outcome == name for r in refreshes))
        self._conclude(outcome, [refresh.reason for refresh in refreshes])

    def _conclude(self, outcome: str, reasons: list[str]) -> None:
        code = Exit.FAILED if outcome == "failed" else Exit.DATA if self._bad_days() else Exit.OK
        self.note(outcome=outcome, reason=" ".join(filter(None, [*reasons, self._bad_days()])), exit_code=code)

    @contextmanager
    def _step(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.note(seconds=self.record.seconds | {name: round(time.perf_counter() - began, 3)})


def _cause(error: BaseException) -> str:
    """A record names no user, and another library's message might."""
    return str(error) if isinstance(error, NextwatchError) else f"It ended with {type(error).__name__}."


def _with_alarm(store: FeatureStore, options: DailySettings, run: Run) -> Run:
    """It goes by the clock, so that it also sounds when no data arrives and there is nothing to run on."""
    models = [store.models.manifest(model) for model in served_models(store).values() if model]
    oldest = min(models, key=lambda model: model.created_at, default=None)
    if run.exit_code or not oldest or (age := (clock.now() - oldest.created_at) / clock.DAY) <= options.stale_days:
        return run
    reason = f"{run.reason} {oldest.id} is served, and was trained {age:.0f} days ago."
    return run.model_copy(update={"exit_code": Exit.STALE, "reason": reason})
