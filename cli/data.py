"""Commands on the workspace and its log."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from nextwatch.cli import options, output
from nextwatch.store import clock


def init(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR")] = Path(),
    json: options.Json = False,
) -> None:
    """Make a workspace, with the shipped features applied."""
    from nextwatch.store import applying

    workspace = applying.init(context.obj / folder)
    if json:
        return output.as_json({"workspace": workspace.root})
    output.say(f"Made {workspace.root}. Its features are in feature_repo/features.py.")
    return output.say(f"Next, videos before events: {options.command_in(context.obj / folder)} import videos FILE")


def import_(
    context: typer.Context,
    table: Literal["events", "videos", "users"],
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders or patterns.")],
    format: options.Format = None,
    maps: options.Maps = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and store nothing.")] = False,
    json: options.Json = False,
) -> None:
    """Add CSV, TSV, Parquet or JSON Lines files to the log, all or nothing. A repeated row counts once."""
    from nextwatch.store.ingest import import_files

    reading = options.reading(format, maps, timezone, date_order)
    report = import_files(options.workspace(context), table, files, reading, dry_run)
    if json:
        return output.as_json({key: value for key, value in asdict(report).items() if key != "duplicate_rows"})
    for line in (*report.notes, *report.errors):
        output.say(str(line))
    counts = f"{report.accepted:,} accepted, {report.duplicates:,} duplicates, {report.rejected:,} rejected"
    output.say(f"{counts}." + " Nothing was stored: this was a dry run." * dry_run)
    if report.position:
        output.say(f"If this was a mistake: {options.command_in(context.obj)} undo {report.position}")
    if report.rejects:
        output.say(f"The rejected rows are in {report.rejects}. Mend them, and import that the same way.")
    return None


def imports(context: typer.Context, json: options.Json = False) -> None:
    """List the imports."""
    rows = [
        {
            "import": row.position,
            "at": clock.to_iso_seconds(row.committed_at),
            "table": row.table_name,
            "rows": row.rows,
            "from": row.origin,
            "undone": row.undone_at is not None,
        }
        for row in options.workspace(context).log.imports()
    ]
    if json:
        return output.as_json({"imports": rows})
    header = ["import", "at", "table", "rows", "from"]
    return output.table("Imports", [*header, ""], ([*map(row.get, header), "undone" * row["undone"]] for row in rows))


def undo(
    context: typer.Context,
    number: Annotated[int, typer.Argument(metavar="IMPORT", help="As `imports` lists it.")],
    json: options.Json = False,
) -> None:
    """Take back a mistaken import."""
    from nextwatch.store.ingest import undo_import

    workspace = options.workspace(context)
    with workspace.lock:
        rows, newest = undo_import(workspace, number), workspace.log.imports()[-1]
        kept = newest.rows if newest.position == workspace.log.head() else 0
    if json:
        return output.as_json({"import": number, "rows": rows, "kept": kept})
    output.say(f"Took back {rows:,} rows of import {number}.")
    if kept:
        again = f"{options.command_in(context.obj)} undo {newest.position}"
        output.say(f"{kept:,} stay, as they were sent again. To take those too: {again}")
    return None


def status(context: typer.Context, json: options.Json = False) -> None:
    """Show what is stored, fresh and live."""
    from nextwatch.store import census, metadata
    from nextwatch.store.experiments import design

    workspace = options.workspace(context)
    experiment = design.running(workspace.database)
    counts, online = census.count(workspace), workspace.online.head()
    first, last = (None if (time := counts.pop(end)) is None else clock.to_iso(time) for end in ("first", "last"))
    result = counts | {
        "first_event": first,
        "last_event": last,
        "log_position": workspace.log.head(),
        "online_position": online.position if online else None,
        "model": metadata.get_fact(workspace.database, "live_model"),
        "experiment": experiment.name if experiment else None,
    }
    if json:
        return output.as_json(result)
    output.say(f"Events  {counts['events']:,}" + (f", from {first} to {last}" if first else ""))
    output.say(f"Users   {counts['users']:,}\nVideos  {counts['videos']:,}")
    behind = online and workspace.log.head() - online.position
    freshness = "built when first read" if not online else f"{behind} commits behind" if behind else "up to date"
    output.say(f"Online  {freshness}")
    beside = f", beside the experiment {experiment.name}" if experiment else ""
    return output.say(f"Model   {result['model'] or 'none; run `nextwatch train`'}{beside}")
