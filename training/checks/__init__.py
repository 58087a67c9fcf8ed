"""Checks on a workspace's data, to run before training. They need no model."""

from dataclasses import replace
from datetime import datetime

from nextwatch.store import clock, duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.history import History
from nextwatch.store.workspace import Workspace
from nextwatch.training.checks import drift, features, keeping, outliers, rows, volume
from nextwatch.training.checks.report import CheckReport, Finding
from nextwatch.training.checks.scope import Scope
from nextwatch.training.settings import TrainSettings

__all__ = ["CheckReport", "Finding", "check"]


def check(workspace: Workspace, *, since: datetime | None = None, until: datetime | None = None) -> CheckReport:
    """Measure the log as training would read it, and say what looks wrong.

    since: Report from the start of this day, in UTC. Earlier days still serve for comparison.
    until: Use only what had happened and was known before this time.
    """
    if since and until and clock.to_micros(since) >= clock.to_micros(until):
        raise NextwatchError("--since is not before --until. Swap them, or leave one out.")
    start = clock.to_micros(since) // clock.DAY * clock.DAY if since else clock.BEGINNING
    end = clock.to_micros(until) if until else clock.NEVER
    settings = TrainSettings.parse(workspace.settings("train"))
    with duck.connect() as db:
        scope = Scope(FeatureStore(workspace), History(db, workspace.log, workspace.log.head()), settings, start, end)
        if not scope.days:
            remedy = "Import some with `nextwatch import events FILE`, or widen --since and --until."
            return CheckReport(findings=(Finding("no_events", "problem", "There are no events to check.", remedy),))
        tallies = rows.tally(scope)
        sample = features.sample(scope)
        coverage, drifts = features.coverage(scope, sample), drift.measure(scope, sample)
        personal = [*rows.findings(tallies), *outliers.findings(scope)]
        findings = [
            *volume.findings(scope),
            *(replace(finding, names_users=True) for finding in personal),
            *features.findings(coverage),
            *drift.findings(scope, sample, drifts),
        ]
        findings.sort(key=lambda finding: finding.severity != "problem")
        report = CheckReport(scope.days, tallies, rows.delay_seconds(scope), coverage, drifts, tuple(findings))
        keeping.keep(scope, sample, report)
    return report
