"""The works that are the same Feast calls on either side.

A process does one, in the folder of its store. It leaves figures.json there, and answers.parquet if it
got values that the other side must match.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.harness import timing
from benchmarks.harness.timing import Figures
from benchmarks.harness.works import Works

DATA = Path.cwd().parent / "data"
CHECKED_REQUESTS = 10
WARM_UP_BATCHES, TIMED_BATCHES = 2, 20
ANSWERED = "^(user|video)_(impressions|clicks|seconds)$|^(channel|language|duration_seconds)$|^pair_"

Rows = dict[str, list[Any]]


def read(name: str, columns: list[str] | None = None) -> pd.DataFrame:
    return pd.read_parquet(DATA / f"{name}.parquet", columns=columns)


def requests(count: int | None = None) -> list[tuple[str, list[str]]]:
    return [(user, videos.tolist()) for user, videos in read("requests")[:count].itertuples(index=False)]


class Side(Works, ABC):
    def __init__(self, redis_port: str | None = None) -> None:
        self.redis_port = redis_port

    @abstractmethod
    def prepare(self) -> None:
        """Apply the features and take in the history, leaving the online store unbuilt."""

    @abstractmethod
    def open(self) -> Any:
        """A `feast.FeatureStore`."""

    @abstractmethod
    def online_rows(self, user: str, videos: list[str], at: pd.Timestamp | None = None) -> Rows:
        """The entity rows of a request made at `at`, or now."""

    @abstractmethod
    def batches(self) -> tuple[Callable[[Any], None], Sequence[Any]]:
        """What writes a batch of live events, and the batches."""

    def offline_rows(self) -> pd.DataFrame:
        return read("history", ["user_id", "video_id", "timestamp"]).rename(columns={"timestamp": "event_timestamp"})

    @cached_property
    def store(self) -> Any:
        return self.open()

    @cached_property
    def service(self) -> Any:
        return self.store.get_feature_service("ranking")

    def get_online(self, rows: Rows) -> Rows:
        return self.store.get_online_features(self.service, rows).to_dict()

    def materialize(self) -> Figures:
        store, now = self.store, pd.Timestamp.now("UTC").to_pydatetime()
        return timing.once(lambda: store.materialize_incremental(now))[1]

    def lookup(self, candidates: int | None = None) -> Figures:
        _ = self.service
        rows = [self.online_rows(user, videos[:candidates]) for user, videos in requests()]
        figures = timing.latencies(self.get_online, rows)
        self.answer(candidates)
        return figures

    def lookup_one(self) -> Figures:
        return self.lookup(candidates=1)

    def ingest(self) -> Figures:
        write, batches = self.batches()
        timing.each(write, batches[:WARM_UP_BATCHES])
        timing.settle()
        figures = timing.summary(timing.each(write, batches[WARM_UP_BATCHES:][:TIMED_BATCHES]))
        self.answer()
        return figures

    def join(self) -> tuple[pd.DataFrame, Figures]:
        store, service, rows = self.store, self.service, self.offline_rows()
        return timing.once(lambda: store.get_historical_features(rows, service).to_df())

    def history(self) -> Figures:
        """Only the pairs are compared, as stock's counters are daily."""
        joined, figures = self.join()
        joined.sort_values("event_timestamp").filter(regex="^pair_").to_parquet("answers.parquet", index=False)
        return figures

    def answer(self, candidates: int | None = None, get: Callable[[Rows], Rows] | None = None) -> None:
        """Both sides ask at one time, which is after any write to data that is under a day old."""
        at = read("live").timestamp.max() + pd.Timedelta(hours=36)
        asked = [self.online_rows(user, videos[:candidates], at) for user, videos in requests(CHECKED_REQUESTS)]
        answers = pd.concat(pd.DataFrame((get or self.get_online)(rows)) for rows in asked)
        answers.filter(regex=ANSWERED).to_parquet("answers.parquet", index=False)
