"""What the log holds."""

from typing import Any

from nextwatch.store import duck
from nextwatch.store.features.history import History, catalogue
from nextwatch.store.tables import ID_COLUMN, Table
from nextwatch.store.workspace import Workspace


def count(workspace: Workspace) -> dict[str, Any]:
    """A user or video seen only in events counts too. The times are microseconds, or None."""
    with duck.connect() as db:
        history = History(db, workspace.log, workspace.log.head())
        span = "count(*), epoch_us(min(timestamp)), epoch_us(max(timestamp))"
        events, first, last = duck.row(db, f"SELECT {span} FROM {history.scan('events')}")
        known = {table: duck.row(db, f"SELECT count(*) FROM {_ids(history, table)}")[0] for table in ID_COLUMN}
    return {
        "events": events,
        "users": known["users"],
        "videos": known["videos"],
        "first": first,
        "last": last,
    }


def user_ids(workspace: Workspace) -> list[str]:
    with duck.connect() as db:
        users = _ids(History(db, workspace.log, workspace.log.head()), "users")
        return [user for (user,) in db.execute(f"FROM {users} ORDER BY ALL").fetchall()]


def titles(workspace: Workspace, video_ids: list[str]) -> dict[str, str]:
    with duck.connect() as db:
        videos = catalogue(workspace.log.scan(db, "videos", workspace.log.head()), "videos")
        query = f"""SELECT video_id, arg_max(title, (_happened, _tie)) FROM {videos}
                    WHERE video_id IN (SELECT unnest(?::VARCHAR[])) AND title IS NOT NULL GROUP BY ALL"""
        return dict(db.execute(query, [video_ids]).fetchall())


def _ids(history: History, table: Table) -> str:
    column = ID_COLUMN[table]
    return (
        f"(SELECT {column} FROM {history.scan(table)} "
        f"UNION SELECT {column} FROM {history.scan('events')} WHERE {column} IS NOT NULL)"
    )
