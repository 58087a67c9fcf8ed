"""Starting the embeddings of videos and search tokens from which of them occur together."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from nextwatch.store.models.bundle import RETRIEVABLE
from nextwatch.store.models.inputs import Batch
from nextwatch.training import networks
from nextwatch.training.co_watching import co_watch_vectors
from nextwatch.training.retrievers.base import RetrievalTask
from nextwatch.training.retrievers.examples import history_windows
from nextwatch.training.retrievers.towers import Towers
from nextwatch.training.word2vec import word2vec

Pretraining = Literal["none", "co_watch", "word2vec"]

_LENGTH = 0.5


def pretrain(method: Pretraining, network: Towers, task: RetrievalTask, batch: Batch, width: int) -> None:
    """`co_watch` starts the videos. `word2vec` also starts every other list, such as the search tokens."""
    users, videos = network.users, network.videos.ids[RETRIEVABLE]
    if method == "co_watch" and users.history:
        _add(videos, co_watch_vectors(task.watches, users.history, task.videos, width, task.seed))
    elif method == "word2vec":
        windows = history_windows(task.watches, *users.sequences(networks.tensors(batch)))
        rows = windows.ends(np.random.default_rng(task.seed))
        tables = {name: users.context.tables[vocabulary] for name, vocabulary in users.context.texts.items()}
        for name, table in (tables | ({users.history: videos} if users.history else {})).items():
            if batch[name].shape[1] > 1:
                _add(table, word2vec(batch[name][rows], len(table.get_parameter("weight")), width, task.seed))


def _add(table: nn.Module, vectors: NDArray[np.float32]) -> None:
    """To the table's last rows. They are brought towards one length, but one that rests on little stays short."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if lengths.any():
        scaled = vectors * (_LENGTH / (lengths + 0.3 * np.median(lengths[lengths > 0])))
        table.get_parameter("weight").data[-len(vectors) :] += torch.from_numpy(scaled)
