"""What each user of an experiment did, from the event log: on any surface, whoever recommended it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nextwatch.store import duck
from nextwatch.store.clock import DAY, NEVER, SECOND
from nextwatch.store.experiments import entries
from nextwatch.store.experiments.design import Experiment
from nextwatch.store.features.history import History
from nextwatch.store.workspace import Workspace

# How long before the start users' habits are measured.
BEFORE_DAYS = 14

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


class Totals(NamedTuple):
    seconds: Floats
    clicks: Floats
    impressions: Floats


class Users(NamedTuple):
    """Those who had entered by some time, with their totals `since` they did, and `before` the experiment."""

    # Places in the experiment's list of arms.
    arms: Ints
    days_in: Floats
    since: Totals
    before: Totals


@dataclass(frozen=True)
class Outcomes:
    """Times are in days from the start. Day 1 is the first 24 hours, and day 0 is all of the time before."""

    arms: Ints
    entered: Floats
    # In order of day: `place` among the users, `day`, and the columns of Totals. A place and day can repeat.
    rows: pa.Table

    def as_of(self, moments: Sequence[float]) -> Iterator[Users]:
        """For rising times, which are whole days but for the last."""
        days, size = self.rows["day"].to_numpy(), len(self.arms)
        places, values = self.rows["place"].to_numpy(), [self.rows[name].to_numpy() for name in Totals._fields]

        def total(start: int, stop: int) -> Floats:
            return np.array([np.bincount(places[start:stop], column[start:stop], size) for column in values], float)

        start = int(days.searchsorted(1))
        before, since = total(0, start), np.zeros((len(values), size))
        for moment in moments:
            stop = int(days.searchsorted(day_of(moment), "right"))
            since += total(start, stop)
            start = stop
            is_in = self.entered <= moment
            days_in = moment - self.entered[is_in]
            yield Users(self.arms[is_in], days_in, Totals(*since[:, is_in]), Totals(*before[:, is_in]))


def day_of(moment: float) -> int:
    return max(int(np.ceil(moment)), 1)


def read(workspace: Workspace, db: duck.Connection, experiment: Experiment, until: int) -> Outcomes:
    """Of the events that happened by `until`, however late they arrived."""
    users = entries.read(workspace.database, experiment.name, until)
    users = users.append_column("place", pa.array(np.arange(len(users))))
    past = History(db, workspace.log, workspace.log.head())
    db.register("entered", users)
    rows = db.sql(_query(past, experiment.started_at, until)).to_arrow_table()
    db.unregister("entered")
    arms = pc.index_in(users["arm"], pa.array([arm.name for arm in experiment.arms])).to_numpy().astype(np.int64)
    return Outcomes(arms, (users["entered_at"].to_numpy() - experiment.started_at) / DAY, rows)


def _query(past: History, start: int, until: int) -> str:
    """An impression is clicked if its user clicked or watched that video. Many clients round times down to a second."""
    stored = f"(FROM {past.scan('events')} WHERE timestamp >= make_timestamp({start - BEFORE_DAYS * DAY}::BIGINT))"
    return f"""
        WITH theirs AS NOT MATERIALIZED (
            SELECT place, video_id, event, watch_seconds, clicked,
                   if(is_before, 0, greatest(ceil((_happened - {start}) / {DAY}), 1))::BIGINT AS day
            FROM (SELECT *, _happened < {start // SECOND * SECOND} AS is_before
                  FROM {past.events(stored)} JOIN entered USING (user_id))
            WHERE _superseded = {NEVER} AND _happened <= {until}
                  AND (is_before OR _happened >= entered_at // {SECOND} * {SECOND})),
        pairs AS (
            SELECT place, min(day) FILTER (event != 'impression') AS first_day,
                   least(count(*) FILTER (event = 'impression'),
                         greatest(count(*) FILTER (event = 'click'), 1)) AS clicks
            FROM theirs WHERE event IN ('impression', 'click') OR (event = 'watch' AND coalesce(clicked, true))
            GROUP BY place, video_id, day = 0 HAVING first_day IS NOT NULL)
        SELECT place, day, coalesce(sum(watch_seconds) FILTER (event = 'watch'), 0) AS seconds, 0 AS clicks,
               count(*) FILTER (event = 'impression') AS impressions
        FROM theirs GROUP BY place, day
        UNION ALL SELECT place, first_day, 0, sum(clicks)::BIGINT, 0 FROM pairs GROUP BY place, first_day
        ORDER BY day"""
