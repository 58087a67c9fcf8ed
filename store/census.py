"""What the log holds."""

from collections.abc import Sequence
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
    videos = described(workspace, video_ids, ["title"])
    return {video: videos[video]["title"] for video in video_ids if videos.get(video, {}).get("title")}


def described(workspace: Workspace, video_ids: Sequence[str], names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The latest value in each of these columns, for those of a few videos that the catalogue has."""
    with duck.connect(one_thread=True) as db:
        stored = workspace.log.scan(db, "videos", workspace.log.head())
        videos = catalogue(f"(FROM {stored} WHERE video_id IN (SELECT unnest(?::VARCHAR[])))", "videos")
        latest = ", ".join(f"arg_max({duck.name(name)}, (_happened, _tie))" for name in names)
        rows = db.execute(f"SELECT video_id, {latest} FROM {videos} GROUP BY ALL", [list(video_ids)]).fetchall()
    return {video: dict(zip(names, values, strict=True)) for video, *values in rows}


def _ids(history: History, table: Table) -> str:
    column = ID_COLUMN[table]
    return (
        f"(SELECT {column} FROM {history.scan(table)} "
        f"UNION SELECT {column} FROM {history.scan('events')} WHERE {column} IS NOT NULL)"
    )
