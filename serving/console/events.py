"""The site's activity over time, from the event log."""

from typing import Any, Literal

from nextwatch.store import duck
from nextwatch.store.clock import DAY, HOUR, MINUTE, NEVER
from nextwatch.store.features.history import History
from nextwatch.store.workspace import Workspace

Span = Literal["hour", "day", "month"]

# A step, and how many of them.
_STEPS: dict[Span, tuple[int, int]] = {"hour": (MINUTE, 60), "day": (HOUR, 24), "month": (DAY, 30)}

TOTALS = """count(*) FILTER (event = 'impression') AS impressions, count(*) FILTER (event = 'click') AS clicks,
            count(*) FILTER (event = 'watch') AS watches, sum(watch_seconds) FILTER (event = 'watch') AS seconds"""


def activity(workspace: Workspace, span: Span) -> dict[str, Any]:
    """It ends with the newest event, so that an old log shows too. Steps count from 0, and empty ones are left out."""
    step, count = _STEPS[span]
    with duck.connect(one_thread=True) as db:
        past = History(db, workspace.log, workspace.log.head())
        stored = past.scan("events")
        (last,) = duck.row(db, f"SELECT epoch_us(max(timestamp)) FROM {stored}")
        if last is None:
            return {"step": step, "steps": []}
        start = (last // step + 1 - count) * step
        events = past.events(f"(FROM {stored} WHERE timestamp >= make_timestamp({start}))")
        steps = duck.table(
            db,
            f"""SELECT _happened // {step} - {start // step} AS step, {TOTALS}
                FROM {events} WHERE _superseded = {NEVER} GROUP BY ALL ORDER BY ALL""",
        )
    return {"start": start, "step": step, "count": count, "steps": steps.to_pylist()}
