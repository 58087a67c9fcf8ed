"""An erasure from start to end. Each step can be taken twice, so one that is cut short is simply run again."""

import logging
import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import sqlalchemy as sa
from pydantic import BaseModel, Field

from nextwatch.store import clock, duck, files, locks, metadata, scratch, tombstones
from nextwatch.store.connections import remove_moved_database
from nextwatch.store.erasure import rejects, requests
from nextwatch.store.erasure.reach import Reach
from nextwatch.store.erasure.segments import Rewriting
from nextwatch.store.errors import NextwatchError
from nextwatch.store.experiments import entries
from nextwatch.store.features import registry
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.spelling import as_id
from nextwatch.store.tables import Table
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

MAX_USERS = 10_000

_WAIT_SECONDS = 60
_TABLES: tuple[Table, ...] = ("events", "users", "files")


@dataclass(frozen=True)
class Erased:
    """How many ids were given, how many events were stripped, and how many of the rest were deleted."""

    users: int = 0
    events: int = 0
    profile_rows: int = 0
    view_rows: int = 0
    requests: int = 0
    rejected_rows: int = 0


class _Order(BaseModel):
    """On disk until the erasure is done."""

    user_ids: list[str] = []
    key: str = Field(default_factory=secrets.token_hex)
    begun: int = Field(default_factory=clock.now)


def erase(workspace: Workspace, user_ids: Sequence[str | int]) -> Erased:
    """When it returns, no file or store of the workspace has these users, and no server sees them."""
    if isinstance(user_ids, str) or not 0 < len(user_ids) <= MAX_USERS:
        raise NextwatchError(f"Give a list of from 1 to {MAX_USERS:,} users to erase.")
    order = _Order(user_ids=list(dict.fromkeys(as_id("user_id", user) for user in user_ids)))
    with locks.held(workspace.upkeep, _WAIT_SECONDS):
        finish(workspace)
        with files.atomic(workspace.erasing / "order.json") as draft:
            draft.write_text(order.model_dump_json())
        return _run(workspace, order, is_resumed=False)


def finish(workspace: Workspace) -> None:
    """Finish an erasure that was cut short, if there is one. Callers hold `workspace.upkeep`."""
    if (path := workspace.erasing / "order.json").exists():
        logger.info("Finishing an erasure that was cut short")
        _run(workspace, _Order.model_validate_json(path.read_bytes()), is_resumed=True)
    files.remove(workspace.erasing)


def _run(workspace: Workspace, order: _Order, *, is_resumed: bool) -> Erased:
    with workspace.log.compactor.lock:
        rows, has_residue = _clear_stores(workspace, order, is_resumed)
    if has_residue:
        workspace.online.scrub()
    logged = requests.clear(workspace)
    rejected = rejects.clear(workspace.rejected, order.user_ids)
    files.remove(workspace.erasing)
    return Erased(len(order.user_ids), rows["events"], rows["users"], rows["files"], logged, rejected)


def _clear_stores(workspace: Workspace, order: _Order, is_resumed: bool) -> tuple[dict[Table, int], bool]:
    """The users' rows in each table, and whether the online store needs scrubbing.

    Most files are rewritten while writes go on. Those wait only for the newest.
    """
    log, reach = workspace.log, Reach(_versions(workspace))
    with duck.connect() as db, ExitStack() as replacing:
        rewriting = Rewriting(db, replacing, order.user_ids, reach.kept, order.key, tombstones.new_life(order.begun))
        log.compactor.run()
        rewriting.draft(log.files(_TABLES))
        if workspace.online.head():
            # A first read loads the vocabulary, which writes need not wait for.
            workspace.online.read(lambda _: None)
        with log.writing() as commit:
            workspace.online.keep_up()
            log.compactor.run()
            rewriting.draft(log.files(_TABLES))
            replacing.close()

            is_known = is_resumed or any(rewriting.counts.values())
            versions = _versions(workspace) if is_known else []
            revised = {version.version: names for version in versions if (names := reach.revised(version))}
            erasure = tombstones.Erasure(commit.stamp, commit.position)
            tombstones.load(workspace.data).adding(order.user_ids, erasure, revised).save(workspace.data)
            log.record_erasure(commit)
            # After a crash, the state may have been built from files of which only some were rewritten.
            head = workspace.online.head()
            rebuild = is_resumed or bool(head and head.definitions in revised)
            has_residue = workspace.online.erase(order.user_ids if is_known else [], rebuild=rebuild)
            _clear_the_rest(workspace, order.user_ids)
            rows = {table: sum(rewriting.counts[path] for path in log.listed(table)) for table in _TABLES}
    return rows, has_residue


def _clear_the_rest(workspace: Workspace, user_ids: Sequence[str]) -> None:
    """The metadata database, and what is derived or was left by a crash. Callers hold the write lock."""
    entries.erase(workspace, user_ids)
    workspace.log.clear_derived()
    files.remove_drafts(workspace.rejected)
    scratch.sweep(workspace.data)
    metadata.scrub(workspace.database)
    remove_moved_database(workspace.data)


def _versions(workspace: Workspace) -> list[Definitions]:
    with workspace.database.connect() as connection:
        versions = connection.scalars(sa.select(metadata.definitions.c.version)).all()
    return [registry.load(workspace.database, version) for version in versions]
