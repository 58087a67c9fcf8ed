"""An index that is quick to make and needs no tuning: vectors in equal blocks of alike ones."""

import numpy as np

from nextwatch.serving.arrays import Places, Vectors
from nextwatch.store import pacing
from nextwatch.store.models.top import best

_BLOCK = 64
# A direction is found from this many vectors, in this many rounds.
_SAMPLE, _ROUNDS = _BLOCK, 4
_CHUNK = 16_384


class Blocks:
    """Each block is as good as its mean. Unlike clusters they keep their size, also where many vectors are equal."""

    def __init__(self, vectors: Vectors, places: Places) -> None:
        """Those at `places` are halved across the direction in which they differ most, and the halves again."""
        self._blocks: list[Places] = []
        means, waiting = [], [places] if len(places) else []
        while waiting:
            own = waiting.pop()
            if len(own) <= _BLOCK:
                self._blocks.append(own)
                means.append(vectors[own].mean(axis=0))
            else:
                waiting += _halves(vectors, own)
        self._means = np.array(means, np.float32).reshape(-1, vectors.shape[1])

    def shortlist(self, query: Vectors, size: int) -> Places:
        """The places in the blocks with the greatest inner product: about `size`, or all if there are fewer."""
        if not self._blocks:
            return np.empty(0, np.intp)
        likeliest = best(self._means @ query, size // len(self._blocks[0]) + 1)
        return np.concatenate([self._blocks[block] for block in likeliest.tolist()])


def _halves(vectors: Vectors, places: Places) -> list[Places]:
    direction = _widest(vectors[places[:: len(places) // _SAMPLE]])
    along = np.empty(len(places), np.float32)
    for start in range(0, len(places), _CHUNK):
        along[start : start + _CHUNK] = vectors.take(places[start : start + _CHUNK], axis=0) @ direction
        pacing.give_way()
    return np.array_split(places[along.argpartition(len(places) // 2)], 2)


def _widest(sample: Vectors) -> Vectors:
    """Nearly the first principal component, by power iteration from the vector that lies furthest out."""
    centred = sample - sample.mean(axis=0)
    direction: Vectors = centred[np.vecdot(centred, centred).argmax()]
    for _ in range(_ROUNDS):
        direction = (centred @ direction) @ centred
        direction /= np.linalg.norm(direction) or 1
    return direction
