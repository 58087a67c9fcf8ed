"""Finding the videos whose vectors have the greatest inner product with a query."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from nextwatch.store.models.index import tuning
from nextwatch.store.models.index.approximate import Approximate, search
from nextwatch.store.models.index.base import Files, Index, IndexSpec, Vectors, mapped
from nextwatch.store.models.index.exact import Exact
from nextwatch.store.models.index.hashed import Hashed
from nextwatch.store.settings import Settings

if TYPE_CHECKING:
    from nextwatch.store.models.index.quantised import Quantised

__all__ = ["Exact", "Files", "Index", "IndexSettings", "IndexSpec", "build_index", "mapped", "open_index"]

logger = logging.getLogger(__name__)

# From about here, FAISS takes half the time of an exact search.
_FAISS_FROM = 20_000
_LEAST_VIDEOS = 1000
_USER_COUNT, _SIMILAR_COUNT = 500, 150
# Similar videos fill a tenth of the candidates, and may miss this many times as much as a user's search.
_SIMILAR_MISSES = 3


class IndexSettings(Settings):
    kind: Literal["auto", "exact", "faiss", "lsh"] = "auto"
    # The share of a user's true 500 nearest videos that an approximate index must find, on average.
    recall: float = Field(0.97, ge=0.7, lt=1)


def build_index(videos: Vectors, users: Vectors, settings: IndexSettings) -> Index:
    """`users` are real queries, one for each user, on which an approximate index is tuned."""
    kind = ("faiss" if len(videos) >= _FAISS_FROM else "exact") if settings.kind == "auto" else settings.kind
    if kind == "exact" or videos.shape[1] == 1:
        return Exact(videos)
    random = np.random.default_rng(0)
    users = random.permutation(np.unique(users, axis=0))[: tuning.MOST_QUERIES]
    if len(videos) < _LEAST_VIDEOS or len(users) < tuning.LEAST_QUERIES:
        needs = f"{_LEAST_VIDEOS:,} videos and {tuning.LEAST_QUERIES} users"
        logger.warning("The index is exact: tuning one of the kind %s takes at least %s.", kind, needs)
        return Exact(videos)

    logger.info("Building the %s index of %s videos", kind, f"{len(videos):,}")
    sketch = _sketch(kind).build(videos, users, random)
    for_users = tuning.tuned(videos, sketch, users, _USER_COUNT, settings.recall)
    # People ask for videos like those that they are shown.
    found = [search(videos, sketch, for_users, user, _USER_COUNT) for user in users[: len(users) // 4]]
    seeds = videos[random.choice(np.concatenate(found), len(users))]
    seeds[:, -1] = 0
    similar = tuning.tuned(videos, sketch, seeds, _SIMILAR_COUNT, 1 - (1 - settings.recall) * _SIMILAR_MISSES)
    return Approximate(videos, sketch, IndexSpec(kind=kind, users=for_users, similar=similar))


def open_index(videos: Vectors, spec: IndexSpec, path: Callable[[str], Path]) -> Index:
    """`path` gives the place of each of the index's files."""
    return Exact(videos) if spec.kind == "exact" else Approximate(videos, _sketch(spec.kind).open(path), spec)


def _sketch(kind: str) -> "type[Hashed] | type[Quantised]":
    if kind == "lsh":
        return Hashed
    from nextwatch.store.models.index.quantised import Quantised

    return Quantised
