"""Which videos are watched near each other: the second stage's table, and a start for the retriever's embeddings."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.blend import FADING, NEIGHBOUR, REACH, CoWatch
from nextwatch.training.fitting import frequent_terms
from nextwatch.training.samples import Samples

# Only the commonest videos of the latest watches are counted, which bounds the time and the table.
_MOST_WATCHES, _MOST_VIDEOS, _NEIGHBOURS = 1_000_000, 20_000, 200
# What a watch just before counts for, beside one just after.
_BACKWARD = 0.4
# As if each video had this many more pairs, so that those of a rare one count for little.
_DAMPING = 60


def _pairs(watches: Samples, history: str, fading: float) -> tuple[Vocabulary, sparse.csr_array]:
    """How often each column's video was watched after each row's, where a step further back counts `fading` as much."""
    watches = watches[-_MOST_WATCHES:]
    videos = frequent_terms([watches.texts("video_id")], 1, _MOST_VIDEOS)
    later, earlier = watches.texts("video_id").codes_in(videos), watches.texts(history)[:, -REACH:].codes_in(videos)
    row, place = np.nonzero((earlier >= 0) & (later >= 0)[:, None] & (earlier != later[:, None]))
    weights = (fading ** np.arange(earlier.shape[1])[::-1]).astype(np.float32)
    return videos, sparse.csr_array((weights[place], (earlier[row, place], later[row])), (len(videos), len(videos)))


def co_watch_table(watches: Samples, history: str) -> CoWatch:
    videos, after = _pairs(watches, history, FADING)
    near = after + _BACKWARD * after.T
    table = np.zeros((len(videos), min(_NEIGHBOURS, len(videos))), NEIGHBOUR)
    for video, row in enumerate(table):
        own = slice(*near.indptr[video : video + 2])
        counts = near.data[own]
        top = np.argsort(-counts, kind="stable")[: len(row)]
        row["video"][: len(top)] = near.indices[own][top]
        row["share"][: len(top)] = counts[top] / (counts.sum() + _DAMPING)
    return CoWatch(videos, table)


def co_watch_vectors(watches: Samples, history: str, videos: Vocabulary, width: int, seed: int) -> NDArray[np.float32]:
    """The leading eigenvectors of the pair counts, by subspace iteration; zeros for a video that was not counted."""
    counted, after = _pairs(watches, history, 0.9)
    near = after + after.T
    scale = sparse.diags_array((near.sum(axis=1) + _DAMPING) ** -0.5)
    near = scale @ near @ scale
    basis = np.random.default_rng(seed).standard_normal((len(counted), width + 16), np.float32)
    for _ in range(5):
        basis = torch.linalg.qr(torch.from_numpy(near @ basis)).Q.contiguous().numpy()
    strengths, directions = np.linalg.eigh(basis.T @ (near @ basis))
    # The first says only how common a video is.
    leading = (basis @ directions * strengths.clip(0))[:, ::-1][:, 1 : width + 1]
    vectors = np.zeros((len(videos), width), np.float32)
    vectors[videos.encode(counted.terms()), : leading.shape[1]] = leading
    return vectors
