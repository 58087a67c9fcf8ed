"""The benchmark's features in nextwatch. This file becomes its workspace's feature_repo/features.py."""

from datetime import timedelta

import numpy as np
from feast import FeatureService

from nextwatch.store.declare import Count, Latest, LogSource, Max, Sum, entity, transform, view

# Windowed, as the shipped counters are. It is longer than the data, so stock's running totals must agree.
WINDOW = timedelta(days=32)

events = LogSource("events", watch_threshold_seconds=3)
videos = LogSource("videos")

user = entity("user", "user_id")
video = entity("video", "video_id")
channel = entity("channel", "channel_id", looked_up_in=videos)

impressions = Count(on="impression", window=WINDOW)
clicks = Count(on="click", window=WINDOW)
seconds = Sum("watch_seconds", window=WINDOW)

user_counters = view(
    "user_counters", events, by=user, user_impressions=impressions, user_clicks=clicks, user_seconds=seconds
)
video_counters = view(
    "video_counters", events, by=video, video_impressions=impressions, video_clicks=clicks, video_seconds=seconds
)
video_attributes = view(
    "video_attributes",
    videos,
    by=video,
    channel=Latest("channel_id"),
    language=Latest("language"),
    duration_seconds=Latest("duration_seconds"),
)
user_video = view("user_video", events, by=[user, video], times_shown=impressions)
user_channel = view("user_channel", events, by=[user, channel], last_watch_at=Max("timestamp", on="watch"))


@transform(user_video, user_channel)
def pair(times_shown, last_watch_at, event_timestamp):
    since = (event_timestamp - last_watch_at) / np.timedelta64(1, "s")
    return {
        "pair_shown": times_shown,
        "pair_shown_sq": times_shown * times_shown,
        "pair_shown_sqrt": np.sqrt(times_shown),
        "pair_since": since,
        "pair_since_sq": since * since,
        "pair_since_sqrt": np.sqrt(since),
    }


ranking = FeatureService(name="ranking", features=[user_counters, video_counters, video_attributes, pair])
