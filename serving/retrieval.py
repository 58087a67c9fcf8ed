"""The first stage: the nearest videos to the user that may be shown."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import FILTERS
from nextwatch.store.features.fit import Embedding
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models.stages import best


def retrieve(videos: Embedding, user: NDArray[np.float32], count: int, filters: Callable[[Texts], Columns]) -> Texts:
    """The best `count` videos that pass the filters. The search widens until it has them, or has run out."""
    scores = videos.vectors @ user
    wanted = count + count // 4
    while True:
        nearest = Texts(best(scores, wanted).astype(np.int32), videos.vocabulary)
        allowed = nearest[may_be_shown(filters(nearest), len(nearest))]
        if len(allowed) >= count or wanted >= len(scores):
            return allowed[:count]
        wanted *= 4


def may_be_shown(filters: Columns, rows: int) -> NDArray[np.bool_]:
    """By the service `filters`. A video that does not say whether it is available, is."""
    watched, disliked, available = (np.asarray(filters.get(name, np.nan)) for name in FILTERS)
    return np.broadcast_to(~(watched > 0) & ~(disliked > 0) & (available != 0), rows)
