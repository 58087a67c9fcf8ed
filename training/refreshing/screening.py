"""Deciding whether a day's events are fit to learn from."""

import logging
from collections.abc import Collection, Mapping
from copy import copy
from datetime import date

from nextwatch.store import clock
from nextwatch.store.runs import CheckedDay, Run
from nextwatch.store.workspace import Workspace
from nextwatch.training import checks
from nextwatch.training.refreshing import days, shifts

logger = logging.getLogger(__name__)

# At most so many days are checked by one run, and so many before a first model.
CHECKED_DAYS, _CHECKED_FIRST = 28, 7
# A day is checked again once it has this many times the events that it had.
_GROWTH = 1.1


def screen(workspace: Workspace, day: date, set_aside: Collection[date]) -> CheckedDay:
    """The days that are set aside are hidden, or a sound day would look wrong beside them."""
    sound = copy(workspace)
    sound.log = days.log_up_to(workspace.log, day, set(set_aside) - {day})
    report = checks.check(sound, since=clock.to_datetime(days.start(day)))
    shifted = list(shifts.findings(sound, day))
    for finding in (*shifted, *report.problems):
        logger.warning("%s: %s %s", day, finding.message, finding.remedy)
    findings = tuple(finding.without_users() for finding in (*shifted, *report.findings))
    return CheckedDay(day=day, findings=findings, is_set_aside=bool(shifted or report.problems))


def first_to_check(last: date, learned: int) -> date:
    """From the time up to which every served model has `learned`."""
    first = days.of(learned) if learned > clock.BEGINNING else last - (_CHECKED_FIRST - 1) * days.ONE
    return max(first, last - (CHECKED_DAYS - 1) * days.ONE)


def grown(run: Run, whole: Mapping[date, int]) -> set[date]:
    """The days that are no longer what was checked, such as one that ended before its import came."""
    passed = {day for day in whole if day <= (run.checked_through or date.min)} - {*run.trusted, *run.skipped}
    return {day for day in passed if whole[day] > _GROWTH * run.events.get(day, 0)}


def bad_days(run: Run) -> str:
    """Which days the run has set aside and why, and what to do. Empty if none."""
    bad = [one for one in run.checked if one.is_set_aside]
    causes = [
        f"{one.day} is set aside for {', '.join(f.check for f in one.findings if f.severity == 'problem')}."
        for one in bad
    ]
    return " ".join([*causes, remedy(*(one.day for one in bad))]) if bad else ""


def remedy(*bad: date) -> str:
    trusting = " ".join(f"--trust {day}" for day in bad)
    return (
        "Those events still count in features. If they were imported, take them back with `nextwatch undo NUMBER`, as "
        "`nextwatch imports` lists it, import them mended, and run `nextwatch daily --again`. If they are sound, run "
        f"`nextwatch daily {trusting}`."
    )
