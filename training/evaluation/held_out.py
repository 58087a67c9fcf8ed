"""Which watches a model is judged on, and a log without them."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store import duck
from nextwatch.store.clock import BEGINNING, NEVER, SECOND
from nextwatch.store.features import columns
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.log import Log, LogView
from nextwatch.training.samples import Samples


def last_watches(watches: Samples) -> Samples:
    """Each user's last watch of a video that was new to them, if they had watched anything before it."""
    firsts = _firsts(watches)
    users = firsts.texts("user_id")
    earliest = np.full(len(users.vocabulary), NEVER)
    np.minimum.at(earliest, users.codes, firsts.times)
    last = firsts[np.sort(len(users) - 1 - np.unique(users.codes[::-1], return_index=True)[1])]
    return last[last.times > earliest[last.texts("user_id").codes]]


def later_watches(watches: Samples, learned: Samples) -> Samples:
    """Those that come after all that their user has in `learned`, of videos that are new to that user."""
    firsts = _firsts(watches)
    users, videos = firsts.texts("user_id"), firsts.texts("video_id")
    # The extra place is for users who are no longer in the log.
    latest = np.full(len(users.vocabulary) + 1, BEGINNING)
    np.maximum.at(latest, learned.texts("user_id").codes_in(users.vocabulary), learned.times)
    ids = users.vocabulary, videos.vocabulary
    is_learned = np.isin(_pairs(firsts, *ids), _pairs(learned, *ids))
    return firsts[(firsts.times > latest[users.codes]) & ~is_learned]


def requests_for(watches: Samples, impressions: Samples, attribution_seconds: int) -> Samples:
    """Each watch, or the impression that led to it. By the watch, features would tell which video had been shown."""
    ids = watches.texts("user_id").vocabulary, watches.texts("video_id").vocabulary
    # NumPy orders complex numbers by one part and then by the other. The last point stands for no impression.
    watched, shown = (_pairs(rows, *ids) + 1j * rows.times for rows in (watches, impressions))
    order = shown.argsort()
    shown = np.append(shown[order], -2)
    last = shown[:-1].searchsorted(watched, "right") - 1
    gap = watched - shown[last]
    was_shown = (gap.real == 0) & (gap.imag <= attribution_seconds * SECOND)
    parts = watches[~was_shown], impressions[order[last[was_shown]]]
    names = [name for name in watches.columns if name in impressions.columns]
    requests = Samples({name: columns.concatenate([part.columns[name] for part in parts]) for name in names})
    return requests[requests.times.argsort(kind="stable")]


def _firsts(watches: Samples) -> Samples:
    """A video that the user has watched is never recommended, so watching it again cannot count."""
    pairs = _pairs(watches, watches.texts("user_id").vocabulary, watches.texts("video_id").vocabulary)
    firsts = np.sort(np.unique(pairs, return_index=True)[1])
    return watches[firsts[pairs[firsts] >= 0]]


def _pairs(rows: Samples, users: Vocabulary, videos: Vocabulary) -> NDArray[np.int64]:
    """One number for each row's user and video; -1 if either is unknown."""
    user, video = rows.texts("user_id").codes_in(users), rows.texts("video_id").codes_in(videos)
    return np.where((user >= 0) & (video >= 0), user.astype(np.int64) * len(videos) + video, -1)


def log_without(log: Log, requests: Samples) -> Log:
    """It lacks each request's user from then on, and all they did with its video. `requests` has at most one a user."""
    ids: dict[str, Any] = {name: columns.to_arrow(requests.columns[name]) for name in ("user_id", "video_id")}
    hidden = pa.table(ids | {"since": requests.times})

    def narrow(db: duck.Connection, events: str) -> str:
        # A sharded join hands its tasks the connection's tables, but not what is only registered.
        db.register("requests_to_hide", hidden)
        db.execute("CREATE OR REPLACE TEMP TABLE hidden AS FROM requests_to_hide")
        return f"""(
            SELECT e.* FROM {events} e LEFT JOIN hidden ON e.user_id = hidden.user_id
            WHERE hidden.user_id IS NULL
               OR (epoch_us(e.timestamp) < hidden.since AND e.video_id IS DISTINCT FROM hidden.video_id))"""

    return LogView(log, narrow)
