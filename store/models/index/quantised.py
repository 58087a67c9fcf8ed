"""FAISS's inverted lists: videos clustered into cells, and kept as four bits a dimension that are scanned with SIMD."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import faiss
import numpy as np
from numpy.typing import NDArray

from nextwatch.store.models.index.approximate import depth_for
from nextwatch.store.models.index.base import Effort, Files, Rows, Vectors

_INDEX, _PROJECTION = "index.faiss", "projection.npy"
_TRAINING_VIDEOS_A_CELL, _TRAINING_ROUNDS = 40, 8
# How much the directions in which no user's vector points still count, for the queries of similar videos.
_OTHER_DIRECTIONS = 0.3
# Probing more cells costs more than lengthening the shortlist, so the cells get most of the misses.
_MISSES_BY_CELLS = 0.8
_LONGEST_TUNED = 20
# Scans one query's cells in turn, into a reservoir. Unlike FAISS's own choice, it never starts threads.
_ONE_THREAD_SCAN = 11


class Quantised:
    def __init__(self, index: Any, projection: Vectors) -> None:
        """A query times `projection` is a query of the index."""
        index.implem = _ONE_THREAD_SCAN
        self._index, self._projection = index, projection

    @classmethod
    def build(cls, videos: Vectors, users: Vectors, random: np.random.Generator) -> Self:
        width, cells = videos.shape[1], max(min(math.isqrt(len(videos)), len(videos) // _TRAINING_VIDEOS_A_CELL), 1)
        projection = _whitening(users, random)
        points = _placed(videos, projection)
        # Cells are made by distance, so that their centres are means, and then probed by inner product.
        index = faiss.IndexIVFPQFastScan(faiss.IndexFlatL2(width), width, cells, width, 4, faiss.METRIC_INNER_PRODUCT)
        index.by_residual, index.cp.spherical, index.cp.niter = True, False, _TRAINING_ROUNDS
        index.train(random.choice(points, cells * _TRAINING_VIDEOS_A_CELL, p=_prominence(videos, users)))
        index.add(points)
        index.quantizer.metric_type = faiss.METRIC_INNER_PRODUCT
        return cls(index, projection)

    @classmethod
    def open(cls, path: Callable[[str], Path]) -> Self:
        return cls(faiss.read_index(str(path(_INDEX))), np.load(path(_PROJECTION)))

    def files(self) -> Files:
        return {_INDEX: faiss.serialize_index(self._index).tobytes(), _PROJECTION: self._projection}

    def shortlist(self, query: Vectors, size: int, probes: int) -> Rows:
        options = faiss.SearchParametersIVF()
        options.nprobe = min(probes, self._index.nlist)
        rows: Rows = self._index.search((query @ self._projection)[None], size, params=options)[1][0]
        return rows[rows >= 0]

    def tune(self, videos: Vectors, queries: Vectors, wanted: Rows, misses: float) -> Effort:
        count, centres = wanted.shape[1], self._index.quantizer.reconstruct_n(0, self._index.nlist)
        cells = faiss.knn(_placed(videos[wanted.ravel()], self._projection), centres, 1)[1].reshape(wanted.shape)
        turns = (-queries @ self._projection @ centres.T).argsort().argsort()
        probes = depth_for(np.take_along_axis(turns, cells, 1), misses * _MISSES_BY_CELLS)

        # A video that is not on even a long shortlist is placed past the catalogue's end.
        depths, places = [], np.full(len(videos), len(videos))
        for query, rows in zip(queries, wanted, strict=True):
            found = self.shortlist(query, count * _LONGEST_TUNED, probes)
            places[found] = np.arange(len(found))
            depths.append(places[rows])
            places[found] = len(videos)
        return Effort(count=count, shortlist=max(depth_for(np.array(depths), misses), count), probes=probes)


def _whitening(users: Vectors, random: np.random.Generator) -> Vectors:
    """Under this, users' vectors point evenly in all directions.

    Videos are placed by its inverse, which keeps every score. The distance between two videos is then how much
    their scores differ for real users, which is the error that clustering and rounding should keep small.
    """
    width, moments = users.shape[1], users.T.astype(float) @ users
    strengths, directions = np.linalg.eigh(moments / moments.trace() * width + _OTHER_DIRECTIONS * np.eye(width))
    # A rotation shares the variance out, since every dimension gets the same four bits.
    rotation = np.linalg.qr(random.standard_normal((width, width)))[0]
    return (directions / np.sqrt(strengths) @ rotation).astype(np.float32)


def _prominence(videos: Vectors, users: Vectors) -> NDArray[np.float64]:
    """Shares that favour the videos that score high for some users: about half goes to the best tenth.

    Most of a long tail is never near the top. Cells and codes that were fitted to it would serve the rest badly.
    """
    spreads = np.sqrt(np.vecdot(videos @ np.cov(users.T, dtype=np.float32), videos).clip(0))
    shares = np.empty(len(videos))
    shares[np.argsort(-(videos @ users.mean(axis=0) + 3 * spreads))] = 1 / (np.arange(len(videos)) + len(videos) / 50)
    return shares / shares.sum()


def _placed(videos: Vectors, projection: Vectors) -> Vectors:
    return videos @ np.linalg.inv(projection).T
