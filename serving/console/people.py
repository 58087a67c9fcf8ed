"""Users as the event log has them. These answers are never kept, so that an erasure takes effect at once."""

from typing import Any

from nextwatch.serving.console.events import TOTALS
from nextwatch.serving.console.lookup import videos
from nextwatch.store import clock, duck
from nextwatch.store.features.history import History
from nextwatch.store.workspace import Workspace

_RECENT_EVENTS, _OF_EACH_KIND = 20_000, 4
_READ_EVENTS, _SHOWN_EVENTS = 5000, 100


def suggestions(workspace: Workspace) -> list[dict[str, Any]]:
    """From the newest events: the users with the most of them, with the latest, and with the fewest."""
    with duck.connect(one_thread=True) as db:
        events = workspace.log.scan(db, "events", workspace.log.head())
        recent = f"SELECT user_id, timestamp FROM {_newest(db, events)} ORDER BY timestamp DESC LIMIT {_RECENT_EVENTS}"
        db.execute(
            f"""CREATE TEMP TABLE recent AS SELECT user_id, count(*) AS events, epoch_us(max(timestamp)) AS last_at
                FROM ({recent}) WHERE user_id IS NOT NULL GROUP BY ALL"""
        )
        chosen: dict[str, dict[str, Any]] = {}
        for kind, order in {"busiest": "events DESC", "latest": "last_at DESC", "quietest": "events"}.items():
            users = duck.table(db, f"FROM recent ORDER BY {order}, user_id LIMIT {len(chosen) + _OF_EACH_KIND}")
            new = [user for user in users.to_pylist() if user["user_id"] not in chosen][:_OF_EACH_KIND]
            chosen |= {user["user_id"]: user | {"kind": kind} for user in new}
    return list(chosen.values())


def _newest(db: duck.Connection, events: str) -> str:
    """At least `_RECENT_EVENTS` of them, by a bound on time, so that the rest of the log is skipped and not sorted."""
    first, last = duck.row(db, f"SELECT epoch_us(min(timestamp)), epoch_us(max(timestamp)) FROM {events}")
    reach = clock.MINUTE
    while last is not None and last - reach > first:
        newest = f"(FROM {events} WHERE timestamp >= make_timestamp({last - reach}))"
        if duck.row(db, f"SELECT count(*) FROM {newest}")[0] >= _RECENT_EVENTS:
            return newest
        reach *= 8
    return events


def history(workspace: Workspace, user_id: str) -> dict[str, Any]:
    """The newest events other than impressions and clicks, and totals over a longer run of them."""
    with duck.connect(one_thread=True) as db:
        past = History(db, workspace.log, workspace.log.head())
        own = f"FROM {past.scan('events')} WHERE user_id = ? ORDER BY timestamp DESC LIMIT {_READ_EVENTS}"
        db.execute(f"CREATE TEMP TABLE own AS {own}", [user_id])
        events = f"(FROM {past.events('own')} WHERE _superseded = {clock.NEVER})"
        (totals,) = duck.table(db, f"SELECT {TOTALS}, min(_happened) AS since FROM {events}").to_pylist()
        shown = duck.table(
            db,
            f"""SELECT _happened AS at, event, video_id, watch_seconds, query FROM {events}
                WHERE event NOT IN ('impression', 'click', 'served')
                ORDER BY _happened DESC, _tie DESC LIMIT {_SHOWN_EVENTS}""",
        )
    return totals | {"events": shown.to_pylist(), "videos": videos(workspace, shown["video_id"].to_pylist())}
