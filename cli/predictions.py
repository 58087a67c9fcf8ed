"""Commands that go through the offline join: scoring a file, and the audit of what was served."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextwatch.cli import options, output

if TYPE_CHECKING:
    from nextwatch.serving import AuditReport


def score(
    context: typer.Context,
    file: Annotated[str, typer.Argument(metavar="FILE", help="With user_id, video_id and timestamp.")],
    out: Annotated[Path, options.OUT],
    format: options.Format = None,
    maps: options.Maps = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
    model: options.Model = None,
    engine: options.Engine = None,
    json: options.Json = False,
) -> None:
    """Score each row as of its own time, in input order."""
    from nextwatch import serving
    from nextwatch.cli import export

    export.check(out)
    reading = options.reading(format, maps, timezone, date_order)
    scored = serving.score(options.workspace(context, engine), file, reading, model)
    export.deliver(scored, out, json)


def audit(
    context: typer.Context,
    again: Annotated[bool, typer.Option("--again", help="Also what matched in earlier audits.")] = False,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only requests from then on.")] = None,
    json: options.Json = False,
) -> None:
    """Recompute the logged requests' features offline, and compare them bit for bit."""
    from nextwatch import serving

    report = serving.audit(options.workspace(context), again=again, since=options.moment("--since", since))
    if json:
        output.as_json(asdict(report))
    else:
        show_audit(report)
    raise typer.Exit(1 if report.mismatches else 0)


def show_audit(report: AuditReport) -> None:
    output.say(f"Audit: {report.mismatches:,} mismatches in {report.values:,} values of {report.requests:,} requests.")
    if report.with_defaults:
        output.say(f"{report.with_defaults:,} more were answered with defaults, while the online store was out.")
    if report.dropped:
        output.say(f"{report.dropped:,} more were dropped from the feature log, as its buffer or the disk was full.")
    for example in report.examples:
        output.say(f"  {example}")
    if report.mismatches:
        output.say("`nextwatch rebuild` recreates the online store. `audit --since TIME` then checks what follows.")
