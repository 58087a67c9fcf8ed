"""Replaying retrieval on past watches, for the ranker's negatives and for evaluation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nextwatch.store.clock import NEVER
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.models.stages import Retriever
from nextwatch.store.models.top import best
from nextwatch.training.metrics import Array
from nextwatch.training.samples import RECEIVED, Samples

_CHUNK_SCORES = 20_000_000


@dataclass(frozen=True)
class Watched:
    """When each user's first watch of each video became known, as the time from then to `NEVER`; 0 if there is none."""

    since: sparse.csr_array

    def before(self, users: Array, user_of_row: Array, times: NDArray[np.int64], videos: Array) -> NDArray[np.bool_]:
        """Shape (rows, videos). A row is for `users[user_of_row[row]]`, at `times[row]`."""
        # Taking a user's row copies all their watches, and a very busy one is in most rows.
        distinct, place = np.unique(users, return_inverse=True)
        return self.since[distinct][:, videos].toarray()[place[user_of_row]] > (NEVER - times)[:, None]


class Replay:
    """Knows what each user had watched by any time, so that it is left out as the scorer leaves it out."""

    def __init__(self, watches: Samples) -> None:
        users = watches.texts("user_id")
        videos, by_arrival = watches.texts("video_id"), watches.numbers(RECEIVED).argsort()
        pairs = users.codes.astype(np.int64) * len(videos.vocabulary) + videos.codes
        # Each user's first watch of each video, by user.
        order = by_arrival[np.unique(pairs[by_arrival], return_index=True)[1]]
        self._users = users.codes[order]
        self._videos = videos[order]
        self._received = watches.numbers(RECEIVED)[order]

    def watched(self, videos: Vocabulary) -> Watched:
        codes = self._videos.codes_in(videos)
        known = codes >= 0
        entries = NEVER - self._received[known], (self._users[known], codes[known])
        return Watched(sparse.csr_array(entries, (self._users.max() + 1, len(videos))))

    def retrieve(
        self, retriever: Retriever, watches: Samples, count: int, since: NDArray[np.int64] | None = None
    ) -> tuple[Texts, NDArray[np.bool_]]:
        """The best unwatched videos just before each watch, shape (rows, count), and which is the one watched.

        Where there are too few, a row ends in missing videos. `since` is when each video came to exist.
        """
        videos = retriever.videos
        users = retriever.user_vectors(watches.columns, len(watches))
        history = self._videos.codes_in(videos.vocabulary)
        top = np.empty((len(watches), min(count, len(videos.vectors))), np.int32)
        step = _CHUNK_SCORES // len(videos.vectors) + 1
        for start in range(0, len(watches), step):
            chunk = slice(start, start + step)
            scores = users[chunk] @ videos.vectors.T
            asking, times = watches.texts("user_id").codes[chunk], watches.times[chunk]
            if since is not None:
                scores[since > times[:, None]] = -np.inf
            spans = zip(self._users.searchsorted(asking), self._users.searchsorted(asking, "right"), strict=True)
            for row, (first, stop) in enumerate(spans):
                seen = history[first:stop][self._received[first:stop] < times[row]]
                scores[row, seen[seen >= 0]] = -np.inf
            places = best(scores, count)
            top[chunk] = np.where(np.take_along_axis(scores, places, 1) > -np.inf, places, -1)
        watched = watches.texts("video_id").codes_in(videos.vocabulary)[:, None]
        return Texts(top, videos.vocabulary), (top == watched) & (top >= 0)


def pair_up(watches: Samples, videos: Texts, chosen: NDArray[np.bool_]) -> Samples:
    """A row for each chosen candidate, as its watch's but for the video."""
    return watches[np.nonzero(chosen)[0]] | {"video_id": videos[chosen]}
