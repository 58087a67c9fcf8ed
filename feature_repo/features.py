"""Every feature of the recommender, declared once for training and for serving.

A `view` aggregates a table of the log by a key. A `@transform` computes features from others when they are read, on
NumPy arrays. In one, keep to arithmetic, sqrt and lookups: log, exp and powers differ in their last bits between
processors. A model reads what its service lists, at the end of this file.

To add a feature: declare it, list its view in a service, run `feast apply`, and train.
"""

from datetime import timedelta
from typing import Any

import numpy as np
from feast import FeatureService
from feast.types import String
from numpy.typing import NDArray

from nextwatch.store.declare import (
    Count,
    Distribution,
    Last,
    Latest,
    LogSource,
    Max,
    Sum,
    Vector,
    context_view,
    distribution_view,
    embedding_view,
    entity,
    pushes,
    transform,
    view,
)

Array = NDArray[Any]
DAY, WEEK, MONTH = timedelta(days=1), timedelta(days=7), timedelta(days=30)


# --- The log, and the keys that features go by ---

# A "watch" is a play past this threshold. Watch time counts every play.
events = LogSource("events", watch_threshold_seconds=3)
videos = LogSource("videos")
users = LogSource("users")

# For Feast's store.push("events", rows).
pushed_events, pushed_videos, pushed_users = pushes(events), pushes(videos), pushes(users)

user = entity("user", "user_id")
video = entity("video", "video_id")
channel = entity("channel", "channel_id", looked_up_in=videos)
language = entity("language", "language", looked_up_in=videos)


# --- What the user has made of this video and its channel ---

user_video_events = view(
    "user_video_events",
    events,
    by=[user, video],
    times_shown_30d=Count(on="impression", window=MONTH),
    times_watched=Count(on="watch"),
    times_disliked=Count(on="dislike"),
)

user_channel_events = view(
    "user_channel_events",
    events,
    by=[user, channel],
    last_channel_watch_at=Max("timestamp", on="watch"),
)

# Training fits these, and pins them to the model that it makes.
distributions = distribution_view(
    "distributions",
    impression_count_distribution="user_video:impression_count",
    channel_recency_distribution="watch_recency:seconds_since_channel_watch",
)


def with_powers(name: str, x: Array, distribution: Distribution) -> dict[str, Array]:
    """A number, the share of training values below it, and the square and the root of each."""
    share = distribution.share_below(x)
    return {
        name: x,
        f"{name}_sq": x * x,
        f"{name}_sqrt": np.sqrt(x),
        f"{name}_norm": share,
        f"{name}_norm_sq": share * share,
        f"{name}_norm_sqrt": np.sqrt(share),
    }


def seconds_between(earlier: Array, later: Array) -> Array:
    return np.maximum((later - earlier) / np.timedelta64(1, "s"), 0.0)


@transform(user_video_events, distributions)
def user_video(times_shown_30d: Array, impression_count_distribution: Distribution) -> dict[str, Array]:
    """How often this video was already shown to this user."""
    return with_powers("impression_count", times_shown_30d, impression_count_distribution)


@transform(user_channel_events, distributions)
def watch_recency(
    last_channel_watch_at: Array, event_timestamp: Array, channel_recency_distribution: Distribution
) -> dict[str, Array]:
    """The time since the user last started a watch on this video's channel."""
    seconds = seconds_between(last_channel_watch_at, event_timestamp)
    return with_powers("seconds_since_channel_watch", seconds, channel_recency_distribution)


# --- What the user watched and searched for last ---

user_history = view(
    "user_history",
    events,
    by=user,
    watched_ids=Last("video_id", n=50, on="watch"),
    watched_at=Last("timestamp", n=50, on="watch"),
    search_tokens=Last("query_tokens", n=50, on="search"),
)


@transform(user_history)
def watch_gaps(watched_at: Array) -> dict[str, Array]:
    """For each of `watched_ids`, the time since the one before it; missing for the first."""
    before = np.concatenate([np.full_like(watched_at[:, :1], "NaT"), watched_at[:, :-1]], axis=1)
    return {"watch_gap_seconds": seconds_between(before, watched_at)}


# --- Languages ---

# Two views of one table, which training fits from which languages the same users watch.
user_language = embedding_view("user_language", by=language, looked_up_in=users, user_language_embedding=8)
video_language = embedding_view("video_language", by=language, looked_up_in=videos, video_language_embedding=8)


@transform(user_language, video_language)
def language_match(user_language_embedding: Array, video_language_embedding: Array) -> dict[str, Array]:
    """The inner product, added up in a fixed order."""
    return {"language_affinity": np.cumsum(user_language_embedding * video_language_embedding, axis=1)[:, -1]}


# --- Who is asking, where and when ---

request = context_view("request", surface=String)

user_profile = view(
    "user_profile",
    users,
    by=user,
    profile_language=Latest("language"),
    region=Latest("region"),
    age=Latest("age"),
    gender=Latest("gender"),
)


@transform(request)
def calendar(event_timestamp: Array) -> dict[str, Array]:
    """For `segments.by = "weekend"`. Put your audience's hours ahead of UTC in place of the 0."""
    day = (event_timestamp + np.timedelta64(0, "h")).astype("datetime64[D]")
    return {"weekend": ~np.is_busday(day)}


# --- What the video is ---

video_attributes = view(
    "video_attributes",
    videos,
    by=video,
    channel=Latest("channel_id"),
    spoken_language=Latest("language"),
    duration_seconds=Latest("duration_seconds"),
    published_at=Latest("published_at"),
    tags=Latest("tags"),
    available=Latest("available"),
)

# `nextwatch embed` fills these columns. No model reads one while it is empty.
video_vectors = view(
    "video_vectors",
    videos,
    by=video,
    title_vector=Vector("title_vector", size=64),
    thumbnail_vector=Vector("thumbnail_vector", size=64),
)


@transform(video_attributes)
def video_age(published_at: Array, event_timestamp: Array) -> dict[str, Array]:
    return {"video_age_seconds": seconds_between(published_at, event_timestamp)}


# --- How active each user, video and channel has been ---

user_activity = view(
    "user_activity",
    events,
    by=user,
    user_impressions_1d=Count(on="impression", window=DAY),
    user_watch_seconds_1d=Sum("watch_seconds", window=DAY),
    user_impressions_30d=Count(on="impression", window=MONTH),
    user_clicks_30d=Count(on="click", window=MONTH),
    user_watches_30d=Count(on="watch", window=MONTH),
    user_watch_seconds_30d=Sum("watch_seconds", window=MONTH),
)

video_activity = view(
    "video_activity",
    events,
    by=video,
    video_impressions_1d=Count(on="impression", window=DAY),
    video_watches_1d=Count(on="watch", window=DAY),
    video_impressions_30d=Count(on="impression", window=MONTH),
    video_clicks_30d=Count(on="click", window=MONTH),
    video_watches_30d=Count(on="watch", window=MONTH),
    video_watch_seconds_30d=Sum("watch_seconds", window=MONTH),
    video_watches=Count(on="watch"),
)

channel_activity = view(
    "channel_activity",
    events,
    by=channel,
    channel_impressions_7d=Count(on="impression", window=WEEK),
    channel_watches_7d=Count(on="watch", window=WEEK),
    channel_watch_seconds_7d=Sum("watch_seconds", window=WEEK),
)


def per_impression(total: Array, impressions: Array) -> Array:
    return np.where(impressions > 0, total / impressions, np.nan)


@transform(user_activity)
def user_rates(
    user_impressions_1d: Array,
    user_watch_seconds_1d: Array,
    user_impressions_30d: Array,
    user_clicks_30d: Array,
    user_watch_seconds_30d: Array,
) -> dict[str, Array]:
    return {
        "user_click_rate": per_impression(user_clicks_30d, user_impressions_30d),
        "user_mean_seconds": per_impression(user_watch_seconds_30d, user_impressions_30d),
        "user_mean_seconds_1d": per_impression(user_watch_seconds_1d, user_impressions_1d),
    }


@transform(video_activity)
def video_rates(
    video_impressions_30d: Array, video_clicks_30d: Array, video_watch_seconds_30d: Array
) -> dict[str, Array]:
    return {
        "video_click_rate": per_impression(video_clicks_30d, video_impressions_30d),
        "video_mean_seconds": per_impression(video_watch_seconds_30d, video_impressions_30d),
    }


@transform(channel_activity)
def channel_rates(channel_impressions_7d: Array, channel_watch_seconds_7d: Array) -> dict[str, Array]:
    return {"channel_mean_seconds": per_impression(channel_watch_seconds_7d, channel_impressions_7d)}


# --- What each stage reads ---

retrieval = FeatureService(
    name="retrieval",
    features=[
        user_history[["watched_ids", "search_tokens"]],
        watch_gaps,
        user_profile[["region", "age", "gender"]],
        user_language,
    ],
)

# What a video is like before anyone has watched it. Retrieval places a new video by this.
content = FeatureService(
    name="content",
    features=[video_attributes[["channel", "spoken_language", "duration_seconds", "tags"]], video_vectors],
)

ranking = FeatureService(
    name="ranking",
    features=[
        request,
        watch_recency,
        user_video,
        user_language,
        video_language,
        language_match,
        user_history[["watched_ids"]],
        user_profile[["region", "age", "gender"]],
        video_attributes[["channel", "duration_seconds", "tags"]],
        video_vectors,
        video_age,
        user_activity,
        user_rates,
        video_activity,
        video_rates,
        channel_activity,
        channel_rates,
    ],
)

# The scorer drops a candidate that was watched or disliked, or is not available.
filters = FeatureService(
    name="filters",
    features=[user_video_events[["times_watched", "times_disliked"]], video_attributes[["available"]]],
)
