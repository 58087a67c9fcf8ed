"""The steps of a run: check, audit, merge, train and tidy. Its record is saved after each."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import cache, partial
from typing import Any, Protocol

from nextwatch.store import applying, clock, runs, served_merging
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.runs import Exit, Refresh, Run
from nextwatch.training.refreshing import days, screening
from nextwatch.training.refreshing.judging import Recent
from nextwatch.training.refreshing.refresher import Refresher, served_models
from nextwatch.training.refreshing.settings import DailySettings
from nextwatch.training.refreshing.tidying import tidy

logger = logging.getLogger(__name__)

# A model that has learned the day up to this time of it can be judged on the rest.
_LATEST_START = clock.DAY // 2
# Servers still look requests up in the newest files.
_LEFT_UNMERGED = 3 * clock.HOUR


class Audited(Protocol):
    requests: int
    values: int
    mismatches: int


class Runner:
    """`earlier` are the records before this one, newest first, and `whole` the number of events of each recent day."""

    def __init__(
        self,
        store: FeatureStore,
        options: DailySettings,
        record: Run,
        earlier: list[Run],
        whole: dict[date, int],
        again: bool,
    ) -> None:
        self._store, self._workspace, self._options, self._record = store, store.workspace, options, record
        self._earlier, self._whole, self._again = earlier, whole, again

    def run(self, audit: Callable[..., Audited]) -> Run:
        try:
            self._take_steps(audit)
        except BaseException as error:
            self._note(outcome="failed", reason=_cause(error), exit_code=Exit.FAILED, finished_at=clock.now())
            raise
        self._note(finished_at=clock.now())
        return self._record

    def _note(self, **changes: Any) -> None:
        self._record = self._record.model_copy(update=changes)
        runs.save(self._workspace, self._record)

    def _take_steps(self, audit: Callable[..., Audited]) -> None:
        if (day := self._record.day) is None:
            return self._note(outcome="waiting", reason="The log has no day that has ended.")
        if self._store.models.live_id() is None:
            applying.apply(self._workspace)
        self._store.materialize()
        refreshes, learned = self._plan()
        starts = [max(until, days.start(day)) for until in learned]
        if all(r.old and start > days.start(day) + _LATEST_START for r, start in zip(refreshes, starts, strict=True)):
            self._check(first=date.max)
            reason = f"What is served has learned from {day} already. The next whole day can judge a new model."
            return self._conclude("waiting", [reason])

        with self._step("check"):
            self._check(screening.first_to_check(day, min(learned)))
        with self._step("audit"):
            since = min([day, *(checked.day for checked in self._record.checked)])
            report = audit(self._workspace, since=clock.to_datetime(days.start(since)))
            self._note(audit={name: getattr(report, name) for name in ("requests", "values", "mismatches")})
        with self._step("merge"):
            self._note(freed_bytes=served_merging.merge(self._workspace, clock.now() - _LEFT_UNMERGED))
        if reason := self._refusal():
            self._note(outcome="refused", reason=reason, exit_code=Exit.DATA)
        else:
            with self._step("train"):
                self._refresh(refreshes, starts, days.start(day))
        with self._step("tidy"):
            freed = tidy(self._store, [self._record, *self._earlier], self._options.keep_models)
            return self._note(freed_bytes=self._record.freed_bytes + freed)

    def _plan(self) -> tuple[list[Refresh], list[int]]:
        """One refresh for each served model, and up to when that has learned. Those that were begun are taken up."""
        known = {model.id: model for model in self._store.models.manifests()}
        refreshes = [r for r in self._record.refreshes if {r.old, *r.trained} - {None} <= known.keys() and r.trained]
        places: dict[str | None, list[str]] = {}
        for place, model in served_models(self._store).items():
            if not any(place in refresh.serves and model in (refresh.old, refresh.new) for refresh in refreshes):
                places.setdefault(model, []).append(place)
        refreshes += [Refresh(serves=tuple(serves), old=model) for model, serves in places.items()]
        log = self._workspace.log
        return refreshes, [days.learned_until(log, known[r.old]) if r.old else clock.BEGINNING for r in refreshes]

    def _check(self, first: date) -> None:
        """The new days from the `first` on, and any earlier one whose check no longer holds."""
        record, through = self._record, self._record.checked_through or date.min
        due = {day for day in self._whole if day >= first and (day > through or (self._again and day == record.day))}
        due |= screening.grown(record, self._whole) | (self._whole.keys() & record.set_aside if self._again else set())
        self._note(events={day: record.events.get(day, 0 if day in due else n) for day, n in self._whole.items()})
        for day in sorted(due - {*record.trusted, *record.skipped}):
            logger.info("Checking %s", day)
            checked = screening.screen(self._workspace, day, self._record.set_aside)
            set_aside = set(self._record.set_aside) - {day} | ({day} if checked.is_set_aside else set())
            through = max(through, day)
            self._note(
                checked=(*self._record.checked, checked),
                set_aside=tuple(sorted(set_aside)),
                checked_through=through,
                events=self._record.events | {day: self._whole[day]},
            )

    def _refusal(self) -> str:
        if self._record.audit and (mismatches := self._record.audit["mismatches"]):
            return f"The audit found {mismatches:,} mismatches. `nextwatch audit` names them."
        if (day := self._record.day) is None or day not in self._record.set_aside:
            return ""
        return screening.bad_days(self._record) or f"{day} is set aside. {screening.remedy(day)}"

    def _refresh(self, refreshes: list[Refresh], starts: list[int], midnight: int) -> None:
        """One model's failure does not keep the others from being renewed."""

        def save(place: int, refresh: Refresh) -> None:
            refreshes[place] = refresh
            self._note(refreshes=tuple(refreshes))

        def end(place: int, **changes: str) -> None:
            save(place, refreshes[place].model_copy(update=changes))

        recent = cache(partial(Recent, self._store, self._options, midnight + clock.DAY))
        for place, start in enumerate(starts):
            if (refresh := refreshes[place]).outcome in ("kept", "promoted"):
                save(place, refresh)
            elif start > midnight + _LATEST_START:
                end(place, outcome="waiting", reason=f"{refresh.old} has learned from {self._record.day} already.")
            else:
                try:
                    Refresher(recent(), self._options, self._earlier, start, refresh, partial(save, place)).run()
                except Exception as error:
                    logger.error("%s could not be renewed: %r", " and ".join(refresh.serves), error)
                    end(place, outcome="failed", reason=f"{refresh.old or 'The first model'}: {_cause(error)}")
        outcome = next(name for name in ("failed", "promoted", "kept") if any(r.outcome == name for r in refreshes))
        self._conclude(outcome, [refresh.reason for refresh in refreshes])

    def _conclude(self, outcome: str, reasons: list[str]) -> None:
        bad_days = screening.bad_days(self._record)
        code = Exit.FAILED if outcome == "failed" else Exit.DATA if bad_days else Exit.OK
        self._note(outcome=outcome, reason=" ".join(filter(None, [*reasons, bad_days])), exit_code=code)

    @contextmanager
    def _step(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._note(seconds=self._record.seconds | {name: round(time.perf_counter() - began, 3)})


def _cause(error: BaseException) -> str:
    """A record names no user, and another library's message might."""
    return str(error) if isinstance(error, NextwatchError) else f"It ended with {type(error).__name__}."
