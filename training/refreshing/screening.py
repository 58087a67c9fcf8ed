"""Deciding whether a day's events are fit to learn from."""

import logging
from collections.abc import Collection
from copy import copy
from datetime import date

from nextwatch.store import clock
from nextwatch.store.runs import CheckedDay
from nextwatch.store.workspace import Workspace
from nextwatch.training import checks
from nextwatch.training.refreshing import days, shifts

logger = logging.getLogger(__name__)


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
