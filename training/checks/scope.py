"""The part of the log under check, its days, and samples of its users."""

from datetime import datetime, timedelta
from functools import cache, cached_property

from nextwatch.store.clock import DAY, HOUR, to_micros
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import history
from nextwatch.training.checks.report import Day
from nextwatch.training.samples import SampleSource
from nextwatch.training.settings import TrainSettings

# A day is compared with this many days before it, and only where both sides have this many users.
BASELINE_DAYS = 7
MIN_USERS = 30
SAMPLE_EVENTS = 500_000

DATE = "make_timestamp(_happened)::DATE"
# History splits an impression that carries its outcome into up to three rows, but it was imported as one event.
EVENT_COUNT = "count(*) FILTER (_outcome_at IS NULL OR event = 'impression')"


class Scope:
    """`events` and `days` run from `since` to `until`. `calendar` starts with the log, to compare them with."""

    def __init__(
        self, store: FeatureStore, past: history.History, settings: TrainSettings, since: int, until: int
    ) -> None:
        self.store, self.past, self.db, self.settings = store, past, past.db, settings
        self.since, self.until = since, until
        self.definitions = store.definitions()
        self.source = SampleSource(past, until, self.definitions.request_columns)
        self.events = f"(FROM {self.source.events} WHERE _happened >= {since})"
        self.calendar = self._count_days()
        self.days = tuple(day for day in self.calendar if start_of(day) >= since)
        self.sample = cache(self._sample)

    @cached_property
    def watches(self) -> str:
        """A table of every watch, however short, with its video's greatest length and earliest publication."""
        self.db.execute(
            f"""CREATE TEMP TABLE watches AS
                SELECT user_id, video_id, _happened, _received, watch_seconds, video.duration, video.published
                FROM {self.events} LEFT JOIN (
                    SELECT video_id, nullif(max(duration_seconds), 0) AS duration,
                           epoch_us(min(published_at)) AS published
                    FROM {self.past.scan("videos")} GROUP BY ALL) video USING (video_id)
                WHERE event = 'watch'"""
        )
        return "watches"

    def _sample(self, start: int) -> SampleSource:
        """About SAMPLE_EVENTS events from `start` on. Users are taken whole, so that attribution still works."""
        share = min(1, SAMPLE_EVENTS / sum(day.events for day in self.calendar if start_of(day) >= start))
        drawn = f"hash(user_id || '/{self.settings.seed}') < {share * 2.0**64!r}::DOUBLE" if share < 1 else "true"
        # The day before holds the impressions of the first watches.
        return self.source.subset(f"sample_{start}", f"_happened >= {start - DAY} AND {drawn}")

    def _count_days(self) -> list[Day]:
        watch_rule = self.definitions.watch_threshold_seconds, self.definitions.watch_event
        counted = self.db.execute(
            f"""SELECT {DATE}, min(_happened) % {DAY}, max(_happened) % {DAY}, {EVENT_COUNT},
                       count(DISTINCT user_id), count(*) FILTER (event = 'impression'),
                       count(*) FILTER (event = 'click'),
                       count(*) FILTER ({history.is_watch(*watch_rule)})
                FROM {self.source.events} GROUP BY ALL ORDER BY ALL"""
        ).fetchall()
        if not counted:
            return []
        first, last = counted[0][0], counted[-1][0]
        days = {}
        for day, earliest, latest, events, users, impressions, clicks, watches in counted:
            partial = (day == first and earliest > HOUR) or (day == last and latest < DAY - HOUR)
            days[day] = Day(str(day), events, users, impressions, clicks, watches, partial)
        dates = (first + timedelta(days) for days in range((last - first).days + 1))
        return [days.get(day, Day(str(day))) for day in dates]


def start_of(day: Day) -> int:
    return to_micros(datetime.fromisoformat(day.date))
