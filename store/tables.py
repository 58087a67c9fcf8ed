"""The tables of the log: their columns and DuckDB types. A TIMESTAMP is UTC."""

from typing import Literal

# "files" has the rows of the ordinary Feast views over Parquet files.
Table = Literal["events", "videos", "users", "files"]

# The columns that mean something to nextwatch. Any other column is kept as VARCHAR.
COLUMNS: dict[Table, dict[str, str]] = {
    "events": {
        "user_id": "VARCHAR",
        "video_id": "VARCHAR",
        "timestamp": "TIMESTAMP",
        "event": "VARCHAR",
        "clicked": "BOOLEAN",
        "watch_seconds": "DOUBLE",
        "query": "VARCHAR",
        "request_id": "VARCHAR",
        "position": "INTEGER",
        "surface": "VARCHAR",
        "source": "VARCHAR",
        "policy": "VARCHAR",
        "playback_id": "VARCHAR",
        "event_id": "VARCHAR",
        "received_at": "TIMESTAMP",
    },
    "videos": {
        "video_id": "VARCHAR",
        "channel_id": "VARCHAR",
        "language": "VARCHAR",
        "duration_seconds": "DOUBLE",
        "published_at": "TIMESTAMP",
        "title": "VARCHAR",
        "tags": "VARCHAR[]",
        "thumbnail": "VARCHAR",
        "available": "BOOLEAN",
        "received_at": "TIMESTAMP",
    },
    "users": {
        "user_id": "VARCHAR",
        "language": "VARCHAR",
        "region": "VARCHAR",
        "age": "DOUBLE",
        "gender": "VARCHAR",
        "received_at": "TIMESTAMP",
    },
    "files": {"timestamp": "TIMESTAMP", "received_at": "TIMESTAMP"},
}

# What the writer adds to each row. The leading underscore keeps them apart from users' columns.
#   _position    The commit that holds the row.
#   _identity    The hash of event_id, else of the content. It makes a repeat count once and breaks ties.
#   _content     The hash of the content, where event_id is given, to tell a repeat from a conflict.
#   _outcome_at  When the click and the watch of an impression that carries its outcome were known.
#   _sequence    The order of catalogue rows within their commit.
#   _view        Which view a file's row was read for.
BOOKKEEPING: dict[Table, dict[str, str]] = {
    "events": {
        "_position": "BIGINT",
        "_identity": "UUID",
        "_content": "UUID",
        "_outcome_at": "TIMESTAMP",
    },
    "videos": {"_position": "BIGINT", "_sequence": "BIGINT"},
    "users": {"_position": "BIGINT", "_sequence": "BIGINT"},
    "files": {"_position": "BIGINT", "_view": "VARCHAR", "_content": "UUID"},
}

ID_COLUMN: dict[Table, str] = {"videos": "video_id", "users": "user_id"}

# Ids are keys in the online store, which bounds their length.
MAX_ID_BYTES = 256
