"""The command that looks a workspace's data over before training."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from nextwatch.cli import options, output

if TYPE_CHECKING:
    from nextwatch.training.checks import CheckReport

_DAYS_SHOWN = 14
_DRIFTS_SHOWN = 5


def check(
    context: typer.Context,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Start with this day, in UTC.")] = None,
    until: options.Until = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is a problem.")] = False,
    json: options.Json = False,
) -> None:
    """Look for gaps, outliers, impossible labels, delays and drift in the data."""
    from nextwatch.training import checks

    start, end = options.moment("--since", since), options.moment("--until", until)
    report = checks.check(options.workspace(context), since=start, until=end)
    if json:
        output.as_json(asdict(report))
    else:
        _show_measurements(report)
        _show_findings(report)
    if strict and report.problems:
        raise typer.Exit(1)


def _show_measurements(report: CheckReport) -> None:
    if not report.days:
        return
    empty = sum(not day.events for day in report.days)
    events = sum(day.events for day in report.days)
    output.say(f"{events:,} events from {report.days[0].date} to {report.days[-1].date}. Days with none: {empty:,}.")
    output.table(
        "By day, in UTC" + f" (the last {_DAYS_SHOWN}; --json has all)" * (len(report.days) > _DAYS_SHOWN),
        ["day", "events", "users", "impressions", "clicks", "watches", ""],
        (
            [day.date, day.events, day.users, day.impressions, day.clicks, day.watches, "partial" * day.partial]
            for day in report.days[-_DAYS_SHOWN:]
        ),
    )
    output.table("Suspect rows", ["check", "rows", "of"], ([t.check, t.rows, t.of] for t in report.tallies))
    if report.delay_seconds:
        output.table("Arrival delay, in seconds", list(report.delay_seconds), [list(report.delay_seconds.values())])
    if report.coverage:
        shares = [feature.share for feature in report.coverage]
        output.table(
            f"Feature coverage: {shares.count(1)} complete, {shares.count(0)} empty, {shares.count(None)} not fitted",
            ["partly covered", "share"],
            ([feature.feature, feature.share] for feature in report.coverage if feature.share not in (0, 1, None)),
        )
    if report.drift:
        rows = ([drift.name, drift.date, drift.psi] for drift in report.drift[:_DRIFTS_SHOWN])
        output.table("Largest drift from the days before", ["label or feature", "day", "PSI"], rows)
    output.say("")


def _show_findings(report: CheckReport) -> None:
    for finding in report.findings:
        output.say(f"{finding.severity.capitalize()} ({finding.check}): {finding.message}\n  {finding.remedy}")
    output.say(f"Problems: {len(report.problems)}. Warnings: {len(report.findings) - len(report.problems)}.")
