"""How fresh the stores are, what is live, and what the last audit and check found."""

from typing import Any

import sqlalchemy as sa

from nextwatch.serving.feature_log.audit import last_report, last_report_at
from nextwatch.store import checked
from nextwatch.store.metadata import commits
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.tables import COLUMNS, Table
from nextwatch.store.workspace import Workspace

_LAST_WRITE = (
    sa.select(commits.c.committed_at)
    .where(commits.c.table_name == sa.bindparam("table"), commits.c.rows > 0)
    .order_by(commits.c.position.desc())
    .limit(1)
)


def written_at(workspace: Workspace, table: Table) -> int | None:
    """When rows were last committed to the table."""
    with workspace.database.connect() as connection:
        at: int | None = connection.scalar(_LAST_WRITE, {"table": table})
    return at


def status(workspace: Workspace) -> dict[str, Any]:
    models, check = ModelRegistry(workspace), checked.last(workspace)
    live = models.manifest(model) if (model := models.live_id()) else None
    return {
        "written_at": {table: written_at(workspace, table) for table in COLUMNS},
        "live": live and {"id": live.id, "created_at": live.created_at, "ranker": live.ranker and live.ranker.name},
        "audit": last_report(workspace),
        "audit_at": last_report_at(workspace),
        "check": check and check.model_dump(include={"at", "findings"}),
    }
