"""Joining a shard that is too large because one of its keys is: a stretch of time after another.

Every request of a later stretch comes after an event of an earlier one was received. So all that matters of that
event from then on is when it stops counting, and those that stop together are carried on as one.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from nextwatch.store.clock import BEGINNING
from nextwatch.store.features import offline
from nextwatch.store.features.aggregations import Aggregation
from nextwatch.store.features.folds import Ints, run_starts
from nextwatch.store.features.layout import Layout
from nextwatch.store.features.offline import Folded, Points, points
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.shards import shuffle
from nextwatch.store.shards.shuffle import Shard

_SAMPLED_A_STRETCH = 100

# The rows of a matrix with a column an event. After these comes a value for each fold.
_KEY, _HAPPENED, _TIE, _RECEIVED, _LAST_SEEN, _VALUES = range(6)


def split(folder: Path, events: Shard, requests: Shard, count: int) -> Iterator[tuple[Shard, Shard]]:
    """The events and requests of each of `count` stretches of about one size, in order."""
    # At one time the requests come first, as they do not see what is received then.
    sides = [(events, "_received", 0), (requests, "at", -requests.rows)]
    step = max((events.rows + requests.rows) // (count * _SAMPLED_A_STRETCH), 1)
    sample = np.sort(np.concatenate([moments[::step].copy() for side in sides for _, moments in _numbered(*side)]))
    edges = sample[len(sample) * np.arange(1, count) // count]
    stretches = []
    for side in sides:
        pieces = [shuffle.write(folder, rows, edges.searchsorted(moments), count) for rows, moments in _numbered(*side)]
        stretches.append(shuffle.shards_of(pieces) if pieces else [side[0]] * count)
    return zip(*stretches, strict=True)


def _numbered(shard: Shard, time: str, start: int) -> Iterator[tuple[pa.RecordBatch, Points]]:
    """Rows with their times and serial numbers, by which even those of one instant can be told apart."""
    for rows in shard.batches():
        yield rows, points(rows[time].to_numpy(), np.arange(start, start := start + len(rows)))


class Carry:
    """What the stretches so far leave to those that follow."""

    def __init__(self) -> None:
        self._carried: dict[str, Ints] = {}

    def fold(self, layout: Layout, events: pa.Table, requests: Points, vocabulary: Vocabulary) -> Folded:
        """As `offline.fold`, for the next stretch."""
        key, happened, received, superseded = (
            events[name].to_numpy() for name in ("key", "_happened", "_received", "_superseded")
        )
        tie = events["_tie"].to_numpy() if layout.keeps_events else np.zeros_like(key)
        now = max(received.max(initial=BEGINNING), int(requests.imag.max(initial=BEGINNING)))
        parts = layout.parts(events, vocabulary)
        for name, aggregation in layout.features.items():
            own = list(islice(parts, len(aggregation.folds())))
            times = (key, happened, tie, received, offline.last_seen(aggregation.tiling, happened, superseded))
            new = np.array([*(column[own[0].events] for column in times), *(part.value for part in own)])
            known = np.hstack([self._carried.get(name, new[:, :0]), new])
            if aggregation.folds()[0].keeps_events:
                known = known.take(np.lexsort(known[[_TIE, _HAPPENED, _KEY]]), axis=1)
            first, stop = (
                requests.searchsorted(points(known[_KEY], known[n]), "right") for n in (_RECEIVED, _LAST_SEEN)
            )
            yield name, offline.sweep(aggregation, first, stop, list(known[_VALUES:]), len(requests), vocabulary)
            self._carried[name] = _condensed(aggregation, known.compress(known[_LAST_SEEN] >= now, axis=1))


def _condensed(aggregation: Aggregation, known: Ints) -> Ints:
    order = np.lexsort(known[[_LAST_SEEN, _KEY]])
    group = np.cumsum(run_starts(known[_KEY][order], known[_LAST_SEEN][order]), dtype=np.int64)
    results = [how.condense(group, known[_VALUES + n][order]) for n, how in enumerate(aggregation.folds())]
    return np.vstack([known[:_VALUES].take(order[results[0][0]], axis=1), *(values for _, values in results)])
