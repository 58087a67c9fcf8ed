"""Thompson sampling in a bounded share of a page's slots."""

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving.arrays import Places
from nextwatch.serving.selection import capped

# Threads can share it.
RANDOM = np.random.default_rng()


def slots(k: int, share: float, rng: np.random.Generator) -> Places:
    """`share` of `k` on average, and never more than that rounded up. The first is spared unless it is the only one."""
    count = min(int(share * k + rng.random()), max(k - 1, 1))
    return np.sort(rng.permutation(np.arange(min(k - 1, 1), k))[:count])


def page(usual: Places, drawn: Places, explored: Places, channels: NDArray[np.int32], cap: int) -> Places:
    """The `usual` page with its `explored` slots filled from `drawn`, which is every candidate in a draw's order.

    The last of the usual videos give way, and can win their places back.
    """
    kept = usual[: len(usual) - len(explored)]
    is_kept = np.zeros(len(channels), bool)
    is_kept[kept] = True
    order = np.concatenate([kept, drawn[~is_kept[drawn]]])
    chosen = order[capped(channels[order], len(usual), cap)][len(kept) :]
    return np.insert(kept, explored - np.arange(len(explored)), chosen)
