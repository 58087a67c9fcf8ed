"""Samples in memory, and the names of the columns that are not features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.features.vocabulary import Texts

SECONDS, CLICKED, RECEIVED = "_seconds", "_clicked", "_received"
# How many impressions a row stands for.
WEIGHT = "_weight"
# A number for the request's id, or 0; and the place on the page, or NaN.
REQUEST, POSITION = "_request", "_page_position"
# Whether the client reported the row as seen, and whether it came from one's own recommender.
SEEN, OWN = "_seen", "_own"
# The column of each further outcome, by its event: 1, 0, or NaN for a row that says nothing about it.
OUTCOMES = {"like": "_like", "dislike": "_dislike", "convert": "_convert"}


@dataclass(frozen=True)
class Samples:
    """Rows in time order: `user_id`, `video_id`, `event_timestamp`, and whatever has been added."""

    columns: Columns

    def __len__(self) -> int:
        return len(self.columns[REQUEST_TIME])

    def __getitem__(self, rows: Any) -> "Samples":
        return Samples({name: column[rows] for name, column in self.columns.items()})

    def __or__(self, more: Columns) -> "Samples":
        return Samples(self.columns | {name: columns.broadcast(c, len(self)) for name, c in more.items()})

    def numbers(self, name: str) -> NDArray[Any]:
        return np.asarray(self.columns[name])

    def texts(self, name: str) -> Texts:
        texts = self.columns[name]
        assert isinstance(texts, Texts)
        return texts

    @property
    def times(self) -> NDArray[np.int64]:
        return self.numbers(REQUEST_TIME).view(np.int64)

    def between(self, start: int, stop: int) -> "Samples":
        return self[slice(*self.times.searchsorted([start, stop]))]

    def at_most(self, rows: int, seed: int) -> "Samples":
        if len(self) <= rows:
            return self
        return self[np.sort(np.random.default_rng(seed).choice(len(self), rows, replace=False))]
