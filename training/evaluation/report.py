"""From where each system placed each watch, to figures with intervals."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nextwatch.training import metrics
from nextwatch.training.metrics import Estimate


@dataclass(frozen=True)
class Slice:
    """`metrics` is by system, then by measure. `ndcg_gain` is each system's over the one before, user by user."""

    users: int
    watches: int
    metrics: dict[str, dict[str, Estimate]]
    ndcg_gain: dict[str, Estimate]

    @classmethod
    def of(cls, ranks: dict[str, NDArray[np.float64]], users: NDArray[np.int32], k: int) -> "Slice":
        """Each user's watches are averaged first, so that every user counts the same."""
        _, user, counts = np.unique(users, return_inverse=True, return_counts=True)
        means = {
            system: {name: np.bincount(user, gains) / counts for name, gains in metrics.gains(placed, k).items()}
            for system, placed in ranks.items()
        }
        return cls(
            users=len(counts),
            watches=len(users),
            metrics={system: {name: Estimate.of(own) for name, own in means[system].items()} for system in means},
            ndcg_gain={b: Estimate.of(means[b]["ndcg"] - means[a]["ndcg"], -1) for a, b in pairwise(means)},
        )


@dataclass(frozen=True)
class Evaluation:
    """`model` is None where one was trained for the purpose. `coverage` is the share of videos in anyone's top k."""

    on: Literal["last", "later"]
    model: str | None
    retriever: str
    ranker: str
    k: int
    videos: int
    slices: dict[str, Slice]
    coverage: dict[str, float]


def slice_masks(watches: NDArray[np.intp], targets: NDArray[np.int32]) -> dict[str, NDArray[np.bool_]]:
    """Which targets each slice has, from each video's count of `watches` in training.

    The head is the most watched videos that make up half of those, with any that are watched as much as its last.
    """
    descending = np.sort(watches)[::-1]
    least = max(descending[np.cumsum(descending).searchsorted(watches.sum() / 2)], 1)
    count = watches[targets]
    return {"all": count >= 0, "head": count >= least, "tail": (count > 0) & (count < least), "new": count == 0}
