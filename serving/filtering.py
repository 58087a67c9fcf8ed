"""Which videos a user must not be shown."""

import numpy as np

from nextwatch.serving import cursor
from nextwatch.store import clock, duck
from nextwatch.store.catalogue import Catalogue, Mask, Rows
from nextwatch.store.features import history
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import FILTERS, Definitions
from nextwatch.store.features.filters import reasons_to_drop
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.log import Log

# The publisher's clock may be a little ahead.
_EARLY = 5 * clock.MINUTE


def reasons(rows: Rows, features: Columns, catalogue: Catalogue, seen: cursor.Seen, now: int) -> dict[str, Mask]:
    """The rows that each reason holds for. `features` are those of the service `filters`."""
    found = reasons_to_drop(features)
    found["unpublished"] = catalogue.values("published_at", "time").array[rows] > now + _EARLY
    if len(seen):
        found["earlier_pages"] = np.isin(cursor.hashes(catalogue.texts(rows)), seen)
    return found


def met_in_log(log: Log, definitions: Definitions, user: str) -> dict[str, Texts]:
    """For when the online store is out: what the user watched and disliked, by the feature that it stands in for."""
    with duck.connect() as db:
        stored = f"(FROM {log.scan(db, 'events', log.head())} WHERE user_id = {duck.text(user)})"
        is_watch = history.is_watch(definitions.watch_threshold_seconds, definitions.watch_event)
        query = f"""SELECT list(video_id) FILTER {is_watch}, list(video_id) FILTER (event = 'dislike')
                    FROM {history.History(db, log, 0).events(stored)}"""
        return {name: Texts.of(videos or []) for name, videos in zip(FILTERS, duck.row(db, query), strict=False)}


def stand_ins(rows: Rows, met: dict[str, Texts], catalogue: Catalogue) -> Columns:
    """The features of the service `filters`, with no online store."""
    features: Columns = {name: np.isin(rows, videos.codes_in(catalogue.ids)) for name, videos in met.items()}
    return features | {"available": catalogue.values("available", "float64").array[rows]}
