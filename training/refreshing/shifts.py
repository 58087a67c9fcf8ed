"""Breaks from the days before that no single row shows, and that a change of recommender does not explain."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from statistics import median
from typing import NamedTuple

from nextwatch.store import duck
from nextwatch.store.clock import DAY
from nextwatch.store.features import registry
from nextwatch.store.features.history import History
from nextwatch.store.workspace import Workspace
from nextwatch.training.checks import Finding
from nextwatch.training.checks.scope import BASELINE_DAYS, MIN_USERS
from nextwatch.training.checks.volume import SWING
from nextwatch.training.offline_model import present
from nextwatch.training.refreshing import days
from nextwatch.training.samples import SampleSource

MIN_WATCHES, MIN_VIDEOS = 100, 30
# A flood of new ids has this many times the usual newcomers' events, and this many times the usual total.
NEWCOMER_SWING, NEWCOMER_TOTAL = 5, 1.5
OVERRUN_RISE = 0.1
_STANDARD_ERRORS = 3


class _Day(NamedTuple):
    users: int
    events: int
    # By users who have none before that day.
    newcomer_events: int
    impressions: int
    watches: int
    # Between the length of a watch and the mean of its video's on earlier days, and how many videos have one.
    correlation: float
    correlated: int
    # The share of watches that last longer than their video, and how many have both lengths.
    overrun: float
    timed: int

    @property
    def watch_rate(self) -> float:
        return self.watches / max(self.impressions, 1)


def findings(workspace: Workspace, day: date) -> Iterator[Finding]:
    """For the log's last day. It must break from the median and from the day before, so a trusted day sets a norm."""
    *earlier, today = _measure(workspace, day)
    if not (before := [one for one in earlier if one.users >= MIN_USERS and one.watches >= MIN_WATCHES]):
        return

    def usual(measure: str, laxer: Callable[[float, float], float], among: Sequence[_Day] = before) -> float:
        return laxer(median(getattr(one, measure) for one in among), getattr(among[-1], measure))

    if shown := [one for one in before if one.impressions]:
        rate = usual("watch_rate", min, shown)
        if today.impressions * rate >= MIN_WATCHES and today.watch_rate < rate / 2:
            message = f"There are {today.watch_rate:.3f} watches an impression, down from {rate:.3f}."
            yield Finding("lost_watches", "problem", message, "Look for watches that were not sent, or for bots.")

    events, newcomers = usual("events", max), usual("newcomer_events", max)
    are_new = today.newcomer_events > NEWCOMER_SWING * newcomers + (NEWCOMER_TOTAL - 1) * events
    if are_new or today.events > SWING * events:
        message = (
            f"There are {today.events:,} events against {events:,.0f}, "
            f"and new users made {today.newcomer_events:,} against {newcomers:,.0f}."
        )
        yield Finding("flood", "problem", message, "Look for bots, or for rows that were logged twice.")

    remedy = "Look for video ids that were shifted or remapped, or for a change of units."
    if (timed := [one for one in before if one.timed >= MIN_WATCHES]) and today.timed >= MIN_WATCHES:
        overrun = usual("overrun", max, timed)
        if today.overrun > 2 * overrun + OVERRUN_RISE:
            message = f"{today.overrun:.0%} of the watches outlast their video, up from {overrun:.0%}."
            yield Finding("watches_outlast_videos", "problem", message, remedy)

    if (known := [one for one in before if one.correlated >= MIN_VIDEOS]) and today.correlated >= MIN_VIDEOS:
        # A video's watches are alike, so it counts once.
        correlation, chance = usual("correlation", min, known), _STANDARD_ERRORS * today.correlated**-0.5
        if correlation > 0 and correlation - today.correlation > max(correlation / 2, chance):
            message = (
                f"Watch times no longer follow their videos: the correlation with each video's earlier watches is "
                f"{today.correlation:.2f}, down from {correlation:.2f}."
            )
            yield Finding("mixed_up_videos", "problem", message, remedy)


def _measure(workspace: Workspace, day: date) -> list[_Day]:
    """The day, after the last few that have events."""
    position, until = present(workspace.log)
    watch = duck.text(registry.current(workspace.database).watch_event)
    with duck.connect() as db:
        past = History(db, workspace.log, position)
        events = SampleSource(past, until, {}).events
        query = f"""
            WITH events AS MATERIALIZED (
                SELECT _happened // {DAY} AS day, user_id, video_id, event, watch_seconds FROM {events}
                WHERE day <= {days.start(day) // DAY}),
            counts AS (
                SELECT day, count(DISTINCT user_id), count(*), count(*) FILTER (day = first_day),
                       count(*) FILTER (event = 'impression'), count(*) FILTER (event = {watch})
                FROM events JOIN (SELECT user_id, min(day) AS first_day FROM events GROUP BY ALL) USING (user_id)
                GROUP BY day),
            lengths AS (SELECT day, video_id, ln(1 + watch_seconds) AS length FROM events
                        WHERE event = 'watch' AND watch_seconds > 0),
            means AS (
                SELECT day, video_id, sum(sum(length)) OVER earlier / sum(count(*)) OVER earlier AS mean
                FROM lengths GROUP BY day, video_id
                WINDOW earlier AS (
                    PARTITION BY video_id ORDER BY day ROWS BETWEEN {BASELINE_DAYS} PRECEDING AND 1 PRECEDING)),
            agreement AS (
                SELECT day, corr(length, mean) AS correlation,
                       count(DISTINCT video_id) FILTER (mean IS NOT NULL) AS correlated
                FROM lengths JOIN means USING (day, video_id) GROUP BY day HAVING isfinite(correlation)),
            overruns AS (
                SELECT day, avg((length > ln(2 + duration))::INT) AS overrun, count(*) AS timed
                FROM lengths JOIN (
                    SELECT video_id, max(duration_seconds) AS duration FROM {past.scan("videos")}
                    GROUP BY ALL HAVING duration > 0) USING (video_id)
                GROUP BY day)
            SELECT counts.* EXCLUDE (day), coalesce(correlation, 0), coalesce(correlated, 0),
                   coalesce(overrun, 0), coalesce(timed, 0)
            FROM counts LEFT JOIN agreement USING (day) LEFT JOIN overruns USING (day)
            ORDER BY day DESC LIMIT {BASELINE_DAYS + 1}"""
        return [_Day(*row) for row in reversed(db.execute(query).fetchall())]
