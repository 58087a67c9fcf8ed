"""How likely a video is to be in a batch, estimated from the stream of batches (Yi et al., 2019)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.integer[Any]]


class StreamingFrequency:
    """Keeps, for each hash bucket, a running mean of the steps between its hits. It needs no vocabulary.

    Ids are integers. Those of `Vocabulary.hashes` stay the same when a catalogue grows.

    buckets: How many there are in all. Each of the `hashes` has an equal share.
    rate: The weight of the newest gap. A larger one follows a change sooner, and is noisier.
    initial_gap: What is assumed of a bucket before its first hit.
    """

    def __init__(self, buckets: int, hashes: int, rate: float, initial_gap: float) -> None:
        self.rate = rate
        self.step = 0
        self.gaps = np.full((hashes, max(buckets // hashes, 1)), initial_gap, np.float64)
        self.last_hits = np.zeros(self.gaps.shape, np.int64)

    def update(self, ids: Ids) -> NDArray[np.float64]:
        """Take a step with a batch, and return the new `probability` of its ids. A bucket is hit once a step."""
        self.step += 1
        buckets = self._buckets(ids)
        gaps = (1 - self.rate) * self.gaps.take(buckets) + self.rate * (self.step - self.last_hits.take(buckets))
        self.gaps.put(buckets, gaps)
        self.last_hits.put(buckets, self.step)
        return 1 / gaps.max(axis=0)

    def probability(self, ids: Ids) -> NDArray[np.float64]:
        """Sharing a bucket only shortens its gaps, so the longest of an id's is the best."""
        return 1 / self.gaps.take(self._buckets(ids)).max(axis=0)

    def state(self) -> dict[str, NDArray[Any]]:
        """Plain arrays for a checkpoint."""
        return {"step": np.array(self.step), "gaps": self.gaps.copy(), "last_hits": self.last_hits.copy()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """The buckets and hashes become the checkpoint's."""
        self.step, self.gaps, self.last_hits = int(state["step"]), state["gaps"].copy(), state["last_hits"].copy()

    def _buckets(self, ids: Ids) -> NDArray[np.intp]:
        """Flat places in the arrays, shape (hashes, ids), by SplitMix64 with one stream a hash."""
        hashes, share = self.gaps.shape
        streams = np.arange(hashes, dtype=np.uint64)[:, None]
        mixed = ids.astype(np.uint64) + (streams + 1) * 0x9E3779B97F4A7C15
        mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9
        mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB
        return ((mixed ^ (mixed >> 31)) % share + streams * share).astype(np.intp)
