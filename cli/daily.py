"""The command that cron runs."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from nextwatch.cli import options, output
from nextwatch.store import clock

if TYPE_CHECKING:
    from nextwatch.store.runs import Gap, Refresh, Run

Days = list[datetime] | None

_DAY = ["%Y-%m-%d"]
_HISTORY = 30


def daily(
    context: typer.Context,
    again: Annotated[bool, typer.Option("--again", help="Even if the day has had its run, as after a repair.")] = False,
    trust: Annotated[Days, typer.Option(metavar="DAY", formats=_DAY, help="Learn from a day set aside.")] = None,
    skip: Annotated[Days, typer.Option(metavar="DAY", formats=_DAY, help="Set a day aside.")] = None,
    set_: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A daily setting.")] = None,
    history: Annotated[bool, typer.Option("--history", help="Only list the last runs.")] = False,
    json: options.Json = False,
) -> None:
    """Check, audit, train, compare and promote. Exits with 3 for bad data, 4 for a stale model, 5 if one is running."""
    from nextwatch.store import runs

    workspace = options.workspace(context)
    if history:
        return _show_history(runs.recent(workspace, _HISTORY), json)
    from nextwatch import serving, training

    trusted, skipped = ([day.date() for day in days or ()] for days in (trust, skip))
    try:
        run = training.daily(
            workspace, options.settings(set_), audit=serving.audit, again=again, trust=trusted, skip=skipped
        )
    except runs.Busy as error:
        output.fail(error, as_json=json)
        raise typer.Exit(runs.Exit.BUSY) from error
    if json:
        from nextwatch.store.models.registry import ModelRegistry

        live = {
            "model": ModelRegistry(workspace).live_id(),
            "promoted": run.outcome == "promoted" and not run.is_repeat,
        }
        output.as_json(live | run.model_dump(mode="json"))
    else:
        _show(run)
    raise typer.Exit(run.exit_code)


def _show(run: Run) -> None:
    if run.is_repeat:
        return output.say(f"{run.day} has had its run, so nothing was done. {run.reason}")
    said: set[str] = set()
    for checked in run.checked:
        output.say(f"Checked {checked.day}: {'set aside' if checked.is_set_aside else 'sound'}.")
        for finding in checked.findings:
            line = f"  {finding.severity.capitalize()} ({finding.check}): {finding.message or finding.remedy}"
            # A warning that holds every day is given once.
            if line not in said or finding.severity == "problem":
                output.say(line)
            said.add(line)
    if run.audit:
        output.say(f"Audited {run.audit['requests']:,} requests: {run.audit['mismatches']:,} mismatches.")
    for refresh in run.refreshes:
        _show_refresh(run, refresh)
    return output.say(f"\n{run.reason}")


def _show_refresh(run: Run, refresh: Refresh) -> None:
    if not refresh.gaps:
        return
    whose = " and ".join(refresh.serves).capitalize()
    _show_gaps(f"{whose}, on {run.day}, trained by {refresh.method}", refresh.old, refresh.candidate, refresh.gaps)
    if gaps := refresh.catch_up_gaps:
        _show_gaps("After catching up, on the end of that day", refresh.candidate, refresh.caught_up, gaps)
    own = refresh.own
    coverage = "" if own.coverage is None else f", with a coverage of {own.coverage:.0%}"
    enough = " That is enough for rebirth." * (own.is_enough and refresh.stage == "accumulate")
    output.say(
        f"\nStage of {refresh.kind}: {refresh.stage}. "
        f"It has {own.positives:,} positives of its own over {own.days} days{coverage}.{enough}"
    )


def _show_gaps(title: str, old: str | None, new: str | None, gaps: tuple[Gap, ...]) -> None:
    rows = (
        [
            gap.stage,
            gap.measure,
            gap.rows,
            gap.old,
            gap.new,
            gap.difference.low,
            gap.difference.high,
            "worse" * gap.is_worse,
        ]
        for gap in gaps
    )
    output.table(title, ["stage", "measure", "rows", str(old), str(new), "change, from", "to", ""], rows)


def _show_history(recent: list[Run], json: bool) -> None:
    if json:
        return output.as_json({"runs": [run.model_dump(mode="json") for run in recent]})
    rows = ([clock.to_iso_seconds(r.started_at), r.day, r.outcome, r.reason] for r in recent)
    return output.table("Daily runs, newest first", ["started_at", "day", "outcome", ""], rows)
