"""Leaving what a check found in the workspace, without the users that it names."""

from nextwatch.store import checked, clock
from nextwatch.store.features.profile import profile
from nextwatch.training.checks.drift import WARNING_PSI
from nextwatch.training.checks.features import RECENT_DAYS, Sample
from nextwatch.training.checks.report import CheckReport
from nextwatch.training.checks.scope import Scope


def keep(scope: Scope, sample: Sample, report: CheckReport) -> None:
    """A check of the last few days adds to the drift that earlier ones measured."""
    workspace, first_day = scope.store.workspace, report.days[0].date
    earlier = before.drift if (before := checked.last(workspace)) else {}
    drift = {}
    for found in report.drift:
        older = {day: psi for day, psi in earlier.get(found.name, {}).items() if day < first_day}
        drift[found.name] = dict([*(older | found.by_day).items()][-RECENT_DAYS:])
    recent = sample.rows.times >= sample.start
    users = sample.rows.texts("user_id").codes[recent]
    profiles = {scope.definitions.ref(name): profile(column[recent], users) for name, column in sample.features.items()}
    kept = checked.Checked(
        at=clock.now(),
        first_day=first_day,
        last_day=report.days[-1].date,
        findings=[finding.without_users() for finding in report.findings],
        profiles=profiles,
        drift=drift,
        drift_warning=WARNING_PSI,
    )
    checked.save(workspace, kept)
