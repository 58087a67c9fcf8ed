"""Finding the effort at which a sketch reaches a recall, and measuring that it does."""

import numpy as np

from nextwatch.store.models.index.approximate import Sketch, search
from nextwatch.store.models.index.base import Effort, Rows, Vectors
from nextwatch.store.models.top import best

_SAMPLE_QUERIES = 300
_TRIES = 3
_CHUNK_SCORES = 20_000_000

LEAST_QUERIES, MOST_QUERIES = 5 * (_TRIES + 1), _SAMPLE_QUERIES * (_TRIES + 1)


def tuned(videos: Vectors, sketch: Sketch, queries: Vectors, count: int, target: float) -> Effort:
    """Tuned on one sample of the queries, and measured on another.

    If it falls short, it is tuned for half the misses and measured on a fresh sample. In the end it scores every video.
    """
    tuning, *unseen = np.array_split(queries, _TRIES + 1)
    wanted = true_nearest(videos, tuning, count)
    for attempt, sample in enumerate(unseen):
        effort = sketch.tune(videos, tuning, wanted, (1 - target) / 2**attempt)
        found = np.array([search(videos, sketch, effort, query, count) for query in sample])
        if (measured := recall(videos, sample, found)) >= target:
            return effort.model_copy(update={"recall": measured})
    return Effort(count=count, shortlist=len(videos), recall=1)


def recall(videos: Vectors, queries: Vectors, found: Rows) -> float:
    """The share of each query's row of `found` that is among its true nearest, or ties with the last of them."""
    wanted = true_nearest(videos, queries, found.shape[1])
    scores, true_scores = (np.vecdot(videos[rows], queries[:, None]) for rows in (found, wanted))
    return float(np.mean(scores >= true_scores.min(axis=1, keepdims=True)))


def true_nearest(videos: Vectors, queries: Vectors, count: int) -> Rows:
    step = _CHUNK_SCORES // len(videos) + 1
    chunks = (queries[start : start + step] @ videos.T for start in range(0, len(queries), step))
    return np.array([best(scores, count) for chunk in chunks for scores in chunk])
