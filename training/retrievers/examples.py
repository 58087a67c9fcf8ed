"""Watches as a retrieval network trains on them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.inputs import Batch
from nextwatch.training import networks, replicas
from nextwatch.training.candidates import Watched
from nextwatch.training.retrievers.base import RetrievalTask
from nextwatch.training.retrievers.towers import Towers
from nextwatch.training.retrievers.windows import Rows, Windows
from nextwatch.training.samples import WEIGHT, Samples

AGE = "_age"

# Validation has a row for so many watches, within these bounds.
_WATCHES_A_ROW, _VALIDATION_ROWS = 40, (3000, 12_000)
_VALIDATION_DRAWS, _VALIDATION_CHUNK = 3000, 200


class Proposal:
    """Draws negatives, and popular videos more often."""

    def __init__(self, task: RetrievalTask) -> None:
        weights = (np.bincount(task.labels, minlength=len(task.videos)) + 1) ** 0.6
        self._shares = weights / weights.sum()
        self._below = self._shares.cumsum()[:-1]

    def draw(self, draws: int, random: np.random.Generator) -> tuple[Rows, Tensor]:
        """Distinct videos, and the chance that each had of being among them."""
        videos = np.unique(self._below.searchsorted(random.random(draws)))
        return videos, torch.from_numpy(1 - (1 - self._shares[videos]) ** draws).float()


@dataclass(frozen=True)
class Step:
    """One batch, with a user vector for each label. The labels of one `window` are one user's."""

    users: Tensor
    labels: NDArray[np.int32]
    times: NDArray[np.int64]
    weights: Tensor
    window: Rows
    window_users: NDArray[np.int32]
    # Those of the whole batch, of which this may be one process's part.
    all_labels: NDArray[np.int32]

    def has_watched(self, watched: Watched, videos: Rows) -> NDArray[np.bool_]:
        """Shape (labels, videos). The scorer filters these out, so the network need not learn to."""
        return watched.before(self.window_users, self.window, self.times, videos)


def history_windows(watches: Samples, items: Tensor, gaps: Tensor | None) -> Windows:
    gaps = torch.zeros(1).expand(items.shape) if gaps is None else gaps
    return Windows(watches.texts("user_id").codes, items.numpy(), gaps.numpy())


class Examples:
    """`batch` is the encoded features of `watches`, which also have a `WEIGHT` and an `AGE`."""

    def __init__(self, network: Towers, batch: Batch, watches: Samples, videos: Vocabulary) -> None:
        self._network, self._batch = network, networks.tensors(batch)
        self._labels = watches.texts("video_id").codes_in(videos)
        self._users, self._times = watches.texts("user_id").codes, watches.times
        self._weights = torch.from_numpy(watches.numbers(WEIGHT).astype(np.float32))
        self._ages = torch.from_numpy(watches.numbers(AGE).astype(np.float32))
        self._items, self._gaps = network.users.sequences(self._batch)
        self._windows = history_windows(watches, self._items, self._gaps)

    def steps(self, labels: int, random: np.random.Generator) -> Iterator[Step]:
        """One pass, in batches of about `labels`."""
        network, tower, embed = self._network, self._network.users, self._network.videos.embed
        others = {name: tensor for name, tensor in self._batch.items() if name != tower.history}
        number, count = replicas.place()
        for whole in self._windows.batches(labels, random):
            ends, length, rows, window, place = whole.part(number, count)
            gaps = None if self._gaps is None else network.place(self._gaps[ends, -length:])
            states = tower.encode(network.place(self._items[ends, -length:]), gaps, embed, every=True)
            encoded = states.flatten(0, 1).index_select(0, network.place(window * length + place))
            context = network.place_all(networks.rows_of(others, torch.from_numpy(rows)))
            users = tower.finish(encoded, context, embed, network.place(self._ages[rows]))
            weights = network.place(self._weights[rows] * (number < len(whole.ends)))
            all_labels = self._labels[whole.rows]
            yield Step(users, self._labels[rows], self._times[rows], weights, window, self._users[ends], all_labels)


class Validation:
    """How far down held-out watches are placed among the unwatched videos, as the mean log of their ranks.

    It is smoother than NDCG and, unlike a likelihood, fair to every loss. A fixed sample stands for a large catalogue.
    """

    def __init__(self, network: Towers, task: RetrievalTask, vocabularies: dict[str, Vocabulary]) -> None:
        known = task.validation.texts("video_id").codes_in(task.videos) >= 0
        rows = int(np.clip(len(task.watches) // _WATCHES_A_ROW, *_VALIDATION_ROWS))
        watches = task.validation[known].at_most(rows, task.seed)
        self._network, self._times = network, watches.times
        self._batch = networks.tensors(task.inputs.encode(watches.columns, len(watches), vocabularies))
        labels = watches.texts("video_id").codes_in(task.videos)
        others, chances = Proposal(task).draw(_VALIDATION_DRAWS, np.random.default_rng(task.seed))
        users = watches.texts("user_id").codes
        watched = task.watched.before(users, np.arange(len(users)), watches.times, others)
        self._stands_for = network.place(~watched & (others != labels[:, None])) / network.place(chances)
        self._labels, self._others = network.place(labels).long(), network.place(others)

    def __len__(self) -> int:
        return len(self._labels)

    def __call__(self) -> float:
        ranks = []
        for rows in torch.arange(len(self)).split(_VALIDATION_CHUNK):
            users = self._network(self._network.place_all(networks.rows_of(self._batch, rows)))
            times = self._times[rows.numpy()]
            own = self._network.paired_scores(users, times, self._labels[rows])
            others = self._network.scores(users, times, self._others)
            ranks.append(((others >= own[:, None]) * self._stands_for[rows]).sum(1))
        return float(torch.cat(ranks).log1p().mean())
