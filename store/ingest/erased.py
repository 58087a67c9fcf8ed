"""Keeping erased users' past from coming back."""

import pyarrow as pa

from nextwatch.store import duck, tombstones
from nextwatch.store.workspace import Workspace


def remove(workspace: Workspace, db: duck.Connection, rows: str, time: str, *, undated: bool) -> bool:
    """Move what precedes its user's erasure from the table `rows` to a new one, `erased`. False if it makes none.

    Callers hold the write lock. `undated` is whether a row with no `time` goes too.
    """
    known = tombstones.load(workspace.data)
    users = db.execute(f"SELECT DISTINCT user_id FROM {rows}").fetchall() if known.users else []
    if not (found := known.find(user for (user,) in users)):
        return False
    since = [tombstones.new_life(erasure.stamp) for erasure in found.values()]
    db.register("lives", pa.table({"who": list(found), "since": since}))
    is_old = f"""EXISTS (FROM lives WHERE lives.who = {rows}.user_id
                         AND coalesce(epoch_us({time}) < lives.since, {undated}))"""
    db.execute(f"CREATE TEMP TABLE erased AS FROM {rows} WHERE {is_old}")
    db.execute(f"DELETE FROM {rows} WHERE {is_old}")
    return True
