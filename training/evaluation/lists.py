"""The lists that a model would have given to past requests."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.vocabulary import ABSENT, Texts
from nextwatch.training.candidates import pair_up
from nextwatch.training.samples import Samples


def reordered(requests: Samples, videos: Texts, score: Callable[[Samples], NDArray[np.floating]]) -> Texts:
    """Each request's row of videos by falling score. Those that score minus infinity are dropped."""
    scores = np.full(videos.shape, -np.inf)
    if (present := videos.codes != ABSENT).any():
        scores[present] = score(pair_up(requests, videos, present))
    order = np.argsort(-scores, kind="stable")
    return Texts(np.take_along_axis(np.where(scores > -np.inf, videos.codes, ABSENT), order, 1), videos.vocabulary)


def ranks(requests: Samples, videos: Texts) -> NDArray[np.float64]:
    """Where each request's own video is in its row, from 0; infinite if it is not there."""
    found = (videos.codes == requests.texts("video_id").codes_in(videos.vocabulary)[:, None]) & (videos.codes != ABSENT)
    return np.where(found.any(axis=1), found.argmax(axis=1), np.inf)
