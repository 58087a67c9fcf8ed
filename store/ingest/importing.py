"""Importing: read and clean without the lock, then judge and store in one commit."""

import os
from collections.abc import Iterable
from contextlib import nullcontext

from nextwatch.store import clock, duck
from nextwatch.store.errors import needing_space
from nextwatch.store.ingest import catalogue, doubts, erased, events, rejects, staging, totals
from nextwatch.store.ingest.arrival import Arrival
from nextwatch.store.ingest.mapping import Mapping
from nextwatch.store.ingest.options import DEFAULTS, ImportOptions
from nextwatch.store.ingest.paths import AnyPath
from nextwatch.store.ingest.report import ImportReport, RowError
from nextwatch.store.ingest.sheets import Rows, Sheets
from nextwatch.store.tables import ID_COLUMN, Table
from nextwatch.store.workspace import Workspace

_ERRORS_SHOWN = 20


def import_files(
    workspace: Workspace,
    table: Table,
    paths: AnyPath | Iterable[AnyPath],
    options: ImportOptions = DEFAULTS,
    dry_run: bool = False,
) -> ImportReport:
    """Import files, folders and glob patterns as one commit. A dry run reports alike and writes nothing."""
    with needing_space(), duck.connect() as db:
        sheets = Sheets(db, Mapping(table, options))
        sheets.add_files([paths] if isinstance(paths, str | os.PathLike) else paths)
        if table in ID_COLUMN:
            totals.reject(sheets)
        doubts.note_grouped_digits(sheets)
        return _import(workspace, sheets, live=False, dry_run=dry_run)


def import_rows(
    workspace: Workspace, table: Table, rows: Rows, options: ImportOptions = DEFAULTS, live: bool = False
) -> ImportReport:
    """Import a pyarrow Table, a pandas DataFrame or a list of dicts as one commit.

    Live rows are received at the commit whatever they say, and each stands or falls alone.
    """
    with needing_space(), duck.connect() as db:
        sheets = Sheets(db, Mapping(table, options))
        each_alone = live and isinstance(rows, list | tuple)
        sheets.add_rows(sheets.mapping.each_alone(rows, sheets.notes) if each_alone else rows)
        return _import(workspace, sheets, live, dry_run=False)


def undo_import(workspace: Workspace, position: int) -> int:
    """Take back the import that made this commit, but for rows that were sent again since, and count those that go."""
    with workspace.lock:
        rows = workspace.log.undo(position)
        workspace.online.keep_up()
    return rows


def _import(workspace: Workspace, sheets: Sheets, live: bool, dry_run: bool) -> ImportReport:
    if not sheets.all:
        return ImportReport(notes=sheets.notes)
    db, table = sheets.db, sheets.mapping.table
    columns = staging.stage(sheets, "live" if live else "history")
    if table == "events" and not live:
        doubts.note_other_events(sheets)
        if "watch_seconds" in columns:
            doubts.question_watch_unit(sheets, workspace.log.scan(db, "videos", workspace.log.head()))

    errors, kept = [], None
    # No erasure may come between judging the rows and saving those that were rejected.
    with nullcontext() if live else workspace.lock:
        accepted, duplicates, rejected, position = _commit(workspace, sheets, columns, live, dry_run)
        if rejected and not live and not dry_run:
            name = f"{table}-{clock.to_datetime(clock.now()):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"
            kept = rejects.save(sheets, workspace.rejected / name)
    if rejected:
        limit = rejected if live else _ERRORS_SHOWN
        first = db.execute(f"FROM dropped WHERE _reason IS NOT NULL ORDER BY _row LIMIT {limit}").fetchall()
        errors = [RowError(*sheets.locate(row), reason) for row, reason in first]
    repeats = "SELECT _row FROM dropped WHERE _reason IS NULL ORDER BY _row"
    repeated = [row for (row,) in db.execute(repeats).fetchall()] if live and duplicates else []
    notes = list(dict.fromkeys(sheets.notes))
    return ImportReport(accepted, duplicates, rejected, errors, kept, position, notes, repeated)


def _commit(
    workspace: Workspace, sheets: Sheets, columns: list[str], live: bool, dry_run: bool
) -> tuple[int, int, int, int | None]:
    """The one write. Returns the rows accepted, duplicate and rejected, and the commit's position.

    Sifting makes the table `dropped`: each `_row` not to store, and its `_reason` unless it is a duplicate.
    """
    db, table = sheets.db, sheets.mapping.table
    with workspace.log.writing(workspace.store.write_timeout_seconds if live else None) as commit:
        arrival = Arrival.at(workspace, commit, live)
        log, last = workspace.log, commit.position - 1
        blocked = _block_erased(workspace, sheets, columns, live)
        if table == "events":
            stored = log.scan_like(db, last, "_identity", "staged") if live else log.scan(db, table, last)
            rows = events.sift(db, columns, stored, arrival)
        else:
            stored = log.scan(db, table, last)
            rows = catalogue.sift(db, table, columns, stored, arrival)
        read, dropped, rejected = duck.row(
            db, "SELECT (SELECT count(*) FROM staged), count(*), count(_reason) FROM dropped"
        )
        if rejected and not live:
            doubts.refuse_mostly_rejected(sheets, nothing_usable=rejected == read)
        counts = read - dropped, dropped - rejected + blocked, rejected
        if dry_run:
            return *counts, None
        if stored and dropped > rejected:
            repeats = "(FROM staged SEMI JOIN (FROM dropped WHERE _reason IS NULL) USING (_row))"
            log.note_repeats(db, table, repeats, stored, 0 if live or dropped == read else commit.position, live=live)
        if blocked:
            db.execute("INSERT INTO dropped SELECT _row, NULL FROM erased")
        if dropped < read and live:
            log.append_live(db, commit, table, rows)
        elif dropped < read:
            log.append(db, commit, table, rows, ", ".join(file.name for file in sheets.files[:10]) or "rows in memory")
        # Also for duplicates alone: they may be the retry of a write that failed just here.
        workspace.online.keep_up()
    if live:
        log.compactor.start_if_due()
    return *counts, commit.position if dropped < read else None


def _block_erased(workspace: Workspace, sheets: Sheets, columns: list[str], live: bool) -> int:
    """Set aside, and count, the rows from before their user's erasure. They are duplicates: rejects are kept."""
    table = sheets.mapping.table
    if table == "videos" or (table == "users" and live):
        return 0
    time = "timestamp" if table == "events" else "received_at" if "received_at" in columns else "NULL::TIMESTAMP"
    if not erased.remove(workspace, sheets.db, "staged", time, undated=not live):
        return 0
    if count := int(duck.row(sheets.db, "SELECT count(*) FROM erased")[0]):
        sheets.notes.append(f"{count:,} duplicates are rows of erased users that are not dated after the erasure")
    return count
