"""Stock Feast's side, which runs in an environment of its own.

It gets its aggregates in advance (see aggregates.py), and `channel_id` in its entity rows. Its registry
is cached for good. Its pushes go to the online store alone, and its Redis neither syncs to disk nor
checks for older rows, so they are less durable than the writes they are compared with.
"""

from functools import cached_property

import pandas as pd

from benchmarks.feature_store import stock_features
from benchmarks.feature_store.side import Side, read
from benchmarks.harness import stock_feast


class Stock(Side):
    def prepare(self):
        self.store.apply(stock_features.EVERYTHING)

    def open(self):
        return stock_feast.open_store(self.redis_port)

    @cached_property
    def channel_of(self):
        return read("videos").set_index("video_id").channel_id.to_dict()

    def online_rows(self, user, videos, at=None):
        return {
            "user_id": [user] * len(videos),
            "video_id": videos,
            "channel_id": [self.channel_of[video] for video in videos],
            "asked_at": [(at or pd.Timestamp.now("UTC")).value // 1000] * len(videos),
        }

    def offline_rows(self):
        rows = super().offline_rows()
        asked_at = rows.event_timestamp.dt.as_unit("us").astype(int)
        return rows.assign(channel_id=rows.video_id.map(self.channel_of), asked_at=asked_at)

    def batches(self):
        batches = {}
        for view in stock_features.EVENT_DRIVEN:
            for number, rows in read(f"{view.name}_pushes").groupby("batch"):
                batches.setdefault(number, {})[view.name] = rows.drop(columns="batch").reset_index(drop=True)

        def push(batch):
            for source, rows in batch.items():
                self.store.push(source, rows)

        return push, list(batches.values())


if __name__ == "__main__":
    Stock.main()
