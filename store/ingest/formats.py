"""The names that other people give our columns: in public datasets, and in common use."""

from dataclasses import dataclass, field

from nextwatch.store.tables import Table


@dataclass(frozen=True)
class Layout:
    """One file of a dataset. `unknown` gives, by our column, the cell that stands for a missing value."""

    file: str
    mapping: str
    unknown: dict[str, str] = field(default_factory=dict)


FORMATS: dict[str, dict[Table, Layout]] = {
    "kuairand": {
        "events": Layout(
            "log_*.csv", "timestamp=time_ms:ms clicked=is_click watch_seconds=play_time_ms:ms surface=tab"
        ),
        "videos": Layout(
            "video_features_basic_*.csv",
            "channel_id=author_id duration_seconds=video_duration:ms published_at=upload_dt tags=tag",
            {"duration_seconds": "0"},
        ),
        "users": Layout("user_features_*.csv", "user_active_degree=user_active_degree"),
    },
    "movielens": {
        # Asking for `rating` keeps tags.csv, which has the other three columns, from passing as watches.
        "events": Layout("ratings.csv", "video_id=movieId timestamp=timestamp:s rating=rating"),
        "videos": Layout("movies.csv", "video_id=movieId title=title tags=genres", {"tags": "(no genres listed)"}),
    },
}

# A name is taken only if the column is not there under our name, and no other of its names is.
COMMON_NAMES: dict[str, str] = {
    "user_id": "userid user uid viewer_id visitor_id member_id customer_id",
    "video_id": "videoid video vid item_id itemid item movie_id movieid content_id media_id",
    "timestamp": "ts time time_stamp datetime date_time event_time event_timestamp event_ts occurred_at",
    "event": "event_type event_name action",
    "clicked": "click is_click is_clicked",
    "watch_seconds": "watch_time watchtime watch_time_seconds watched_seconds seconds_watched play_seconds",
    "query": "search_query search_term",
    "channel_id": "channelid channel author_id creator_id uploader_id",
    "language": "lang language_code",
    "duration_seconds": "duration length_seconds",
    "published_at": "publish_time publish_date published upload_date upload_time uploaded_at",
    "tags": "genres",
    "thumbnail": "thumbnail_url",
    "region": "country country_code",
}
