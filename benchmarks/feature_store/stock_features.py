"""The benchmark's features in stock Feast, over the files that aggregates.py writes."""

import numpy as np
from feast import Entity, FeatureService, FeatureView, Field, FileSource, PushSource, RequestSource, ValueType
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Float64, Int64, String

from benchmarks.feature_store.side import DATA

user, video, channel = (
    Entity(name=name, join_keys=[f"{name}_id"], value_type=ValueType.STRING) for name in ("user", "video", "channel")
)


def fields(**types):
    return [Field(name=name, dtype=dtype) for name, dtype in types.items()]


def view(name, entities, **types):
    file = FileSource(name=f"{name}_file", path=str(DATA / f"{name}.parquet"), timestamp_field="known_at")
    source = PushSource(name=name, batch_source=file)
    return FeatureView(name=name, entities=entities, schema=fields(**types), source=source)


user_counters = view("user_counters", [user], user_impressions=Int64, user_clicks=Int64, user_seconds=Float64)
video_counters = view("video_counters", [video], video_impressions=Int64, video_clicks=Int64, video_seconds=Float64)
video_attributes = view("video_attributes", [video], channel=String, language=String, duration_seconds=Float64)
user_video = view("user_video", [user, video], times_shown=Int64)
user_channel = view("user_channel", [user, channel], last_watch_at=Int64)


@on_demand_feature_view(
    sources=[user_video, user_channel, RequestSource(name="request", schema=fields(asked_at=Int64))],
    schema=fields(pair_shown=Int64, pair_shown_sq=Int64, pair_shown_sqrt=Float64)
    + fields(pair_since=Float64, pair_since_sq=Float64, pair_since_sqrt=Float64),
    mode="python",
)
def pair(inputs):
    shown = np.nan_to_num(np.array(inputs["times_shown"], float)).astype(int)
    since = (np.array(inputs["asked_at"], float) - np.array(inputs["last_watch_at"], float)) / 1e6
    return {
        "pair_shown": shown.tolist(),
        "pair_shown_sq": (shown * shown).tolist(),
        "pair_shown_sqrt": np.sqrt(shown).tolist(),
        "pair_since": since.tolist(),
        "pair_since_sq": (since * since).tolist(),
        "pair_since_sqrt": np.sqrt(since).tolist(),
    }


ranking = FeatureService(name="ranking", features=[user_counters, video_counters, video_attributes, pair])

EVENT_DRIVEN = [user_counters, video_counters, user_video, user_channel]
EVERYTHING = [user, video, channel, *EVENT_DRIVEN, video_attributes, pair, ranking]
