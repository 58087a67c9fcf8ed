"""Commands that look after a workspace."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from nextwatch.cli import options, output


def rebuild(context: typer.Context, engine: options.Engine = None, json: options.Json = False) -> None:
    """Recreate all derived state from the log."""
    from nextwatch.serving.bayes import learning
    from nextwatch.store.feature_store import FeatureStore

    workspace = options.workspace(context, engine)
    workspace.log.tidy()
    FeatureStore(workspace).materialize(rebuild=True)
    posteriors = learning.rebuild(workspace)
    if json:
        return output.as_json({"log_position": workspace.log.head(), "posteriors": posteriors})
    return output.say(f"Rebuilt the online store{' and the posteriors' if posteriors else ''} from the log.")


def erase(
    context: typer.Context,
    users: Annotated[list[str], typer.Argument(metavar="USER...", help="Many at once cost little more than one.")],
    json: options.Json = False,
) -> None:
    """Erase users from every store and log. This cannot be undone."""
    from nextwatch.store import erasure

    erased = erasure.erase(options.workspace(context), users)
    if json:
        return output.as_json(asdict(erased))
    deleted = f"{erased.profile_rows + erased.view_rows:,} profile and view rows, {erased.requests:,} logged requests"
    output.say(f"Stripped {erased.events:,} events. Deleted {deleted} and {erased.rejected_rows:,} rejected rows.")
    return output.say("Backups and your own source files still have them.")


def backup(
    context: typer.Context,
    destination: Annotated[Path, typer.Argument(metavar="DEST", help="A new folder.")],
    json: options.Json = False,
) -> None:
    """Copy the workspace as of one moment, while it stays in use."""
    from nextwatch.store import backups

    made = backups.back_up(options.workspace(context), destination)
    if json:
        return output.as_json({"backup": destination.resolve()} | made.summary())
    return output.say(f"Wrote {destination}: {made.bytes / 1e6:,.1f} MB, up to commit {made.log_position:,}.")


def restore(
    source: Annotated[Path, typer.Argument(metavar="BACKUP")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    json: options.Json = False,
) -> None:
    """Check a backup, and make a new workspace from it."""
    from nextwatch.store import backups

    made, detached = backups.restore(source, folder)
    if json:
        return output.as_json({"workspace": folder.resolve(), "settings_removed": detached} | made.summary())
    output.say(f"Restored {folder} as it was at {made.created_at}, up to commit {made.log_position:,}.")
    if detached:
        output.say(f"It uses SQLite and LMDB: `[store]` {' and '.join(detached)} were taken out of its nextwatch.toml.")
    output.say("Users erased and API keys revoked since then are back. Erase and revoke them again.")
    return output.say(f"Next: {options.command_in(folder)} audit")
