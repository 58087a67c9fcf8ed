"""The second stage on a log with no impressions: a weighted sum that starts from the retriever's score."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.columns import Columns
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.models.inputs import CANDIDATE, RETRIEVAL_SCORE
from nextwatch.store.specs import Spec

# The vocabulary that numbers the table's rows and neighbours.
CO_WATCHED = "ranking/co_watched"
HISTORY = "watched_ids"
NEIGHBOUR = np.dtype([("video", "<u2"), ("share", "<f2")])
# So many of the last watches count, each for this much of the one after it.
REACH, FADING = 20, 0.8

_WEIGHTS = FADING ** np.arange(REACH)[::-1]
_LEAST_SHARE = 3e-4


@dataclass(frozen=True)
class CoWatch:
    """For each video, those most often watched soon after or before it, with their shares of all such watches."""

    videos: Vocabulary
    neighbours: NDArray[np.void]

    def scores(self, histories: Texts, candidates: Texts) -> NDArray[np.float64]:
        """The log of each candidate's mean share around the last watches, over the least; so 0 if it has none."""
        recent, wanted = histories[:, -REACH:], candidates.codes_in(self.videos)
        codes, shares = recent.codes_in(self.videos), np.empty(len(wanted))
        weights = _WEIGHTS[-codes.shape[1] :]
        # A request's candidates share one history, so each run of equal histories is added up once.
        changes = np.flatnonzero((recent.codes[1:] != recent.codes[:-1]).any(axis=1)) + 1
        for start, stop in pairwise([0, *changes.tolist(), len(wanted)] if len(wanted) else []):
            is_watch, is_known = recent.codes[start] >= 0, codes[start] >= 0
            near = self.neighbours[codes[start, is_known]]
            parts = near["share"] * (weights[is_known] / max(weights @ is_watch, FADING**REACH))[:, None]
            # The spare place at the end is that of a video that the table lacks.
            totals = np.bincount(near["video"].ravel(), parts.ravel(), len(self.videos) + 1)
            shares[start:stop] = totals[wanted[start:stop]]
        return np.log1p(shares / _LEAST_SHARE)


class Blend(Spec):
    """The weights of the three `terms`, and the retrieval score of a video that the retriever lacks."""

    retrieval: float = 1
    co_watch: float = 0
    ranker: float = 0
    unknown: float

    def terms(self, logits: NDArray[np.floating], features: Columns, table: CoWatch | None) -> NDArray[np.float64]:
        """Shape (3, rows), from the ranker's own `logits`."""
        terms = np.zeros((3, len(logits)))
        retrieval = np.asarray(features[RETRIEVAL_SCORE])
        terms[0], terms[2] = np.where(retrieval == retrieval, retrieval, self.unknown), logits
        if table:
            terms[1] = table.scores(features[HISTORY], features[CANDIDATE])  # type: ignore[arg-type]
        return terms

    def apply(self, logits: NDArray[np.floating], features: Columns, table: CoWatch | None) -> NDArray[np.float64]:
        return np.array([self.retrieval, self.co_watch, self.ranker]) @ self.terms(logits, features, table)
