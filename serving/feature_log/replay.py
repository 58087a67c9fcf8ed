"""Choosing as few joins as will reproduce many snapshots exactly."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nextwatch.store.clock import BEGINNING, NEVER
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.folds import Ints
from nextwatch.store.log import LIVE


def share_joins(
    commits: Sequence[Any], definitions: Definitions, positions: Ints, times: Ints, *, hopeful: bool
) -> Iterator[tuple[int, Ints, Ints]]:
    """Group snapshots (position, time). Yields a position, the snapshots' numbers, and a time for each.

    The log up to that position gives, at that time, the stored features that the snapshot had.

    Where each commit is received after all before it, time alone tells the positions apart. A commit
    that was in flight during a request is hidden by joining just as that commit was received, unless
    a window moved in between. A commit that reaches into the past starts a new group.

    A live commit of videos or users does so only for the ids that it introduces, which few requests have
    met. If `hopeful`, it is taken not to, and a request that then differs has to be joined again without.
    """
    starts = (c.committed_at if hopeful and c.origin == LIVE else c.first_received for c in commits)
    first = np.array([BEGINNING, *starts, NEVER])
    horizon = np.maximum.accumulate([BEGINNING, *(commit.last_received for commit in commits)])
    era = np.cumsum(np.append(False, first[1:-1] <= horizon[:-1]))
    # Positions count from 1 with no gaps, so they index these arrays.
    is_last_of_era = np.append(era[1:] != era[:-1], True)
    as_of = np.where(is_last_of_era[positions], times, np.minimum(times, first[positions + 1]))

    alone = np.zeros(len(positions), bool)
    for window in {aggregation.tiling for view in definitions.stored for aggregation in view.features.values()}:
        if window:
            alone |= window.oldest(as_of) != window.oldest(times)
    group = np.where(alone, -1 - positions, era[positions])
    for number in np.unique(group):
        members = np.flatnonzero(group == number)
        yield int(positions[members].max()), members, np.where(alone, times, as_of)[members]
