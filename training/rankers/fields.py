"""A batch as the ranking networks take it: standardised numbers, and a vector for each text feature."""

from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nextwatch.store.models.inputs import FIRST_TERM, NUMBERS, PADDING
from nextwatch.training.encoders import EncoderSettings, HistoryEncoder
from nextwatch.training.layers import Numbers, Tensors, embedding_table, mean_embedding
from nextwatch.training.rankers.base import RankingTask

IDS = "_ids"


class Shape(NamedTuple):
    """What a network is built from. `heads` is how many outcomes it learns, its objective included."""

    task: RankingTask
    numbers: Numbers
    # The text features that hold several items.
    lists: list[str]
    heads: int

    def flat_width(self, embedding: int) -> int:
        return self.numbers.width + embedding * len(self.task.inputs.texts)


class Fields(nn.Module):
    """Every vocabulary is a stretch of one table, so that all the single terms of a batch cost one lookup."""

    starts: Tensor

    def __init__(self, shape: Shape, width: int, encoder: EncoderSettings | None = None) -> None:
        super().__init__()
        texts, vocabularies = shape.task.inputs.texts, shape.task.vocabularies
        self.numbers, self.lists = shape.numbers, shape.lists
        self.singles = [name for name in texts if name not in self.lists]
        self.encoders = nn.ModuleDict({encoder.history: HistoryEncoder(encoder, width)} if encoder else {})

        sizes = {name: FIRST_TERM + len(vocabularies[name]) for name in texts.values()}
        # The table's first row is the padding of every list. A missing single term has a row of its own to learn.
        starts = accumulate(sizes.values(), initial=1)
        self._stretches = {name: slice(at, at + size) for (name, size), at in zip(sizes.items(), starts, strict=False)}
        self._start_of = {name: self._stretches[vocabulary].start for name, vocabulary in texts.items()}
        single_starts = torch.tensor([self._start_of[name] for name in self.singles], dtype=torch.int64)
        self.register_buffer("starts", single_starts, persistent=False)
        self.table = embedding_table(sum(sizes.values()), width)

    def prepare(self, batch: Tensors) -> Tensors:
        """All that needs no weights. Training does this once for many steps."""
        rows = batch[NUMBERS].shape[0]
        ids = torch.cat([batch[name][:, -1:].expand(rows, 1) for name in self.singles], dim=1) + self.starts
        return {NUMBERS: self.numbers(batch[NUMBERS]), IDS: ids} | {n: self._rows(n, batch) for n in self.lists}

    def prepare_apart(self, batch: Tensors) -> Tensors:
        """For `pooled` alone."""
        return {NUMBERS: self.numbers(batch[NUMBERS])} | {name: self._rows(name, batch) for name in self._start_of}

    def forward(self, prepared: Tensors) -> Tensor:
        """Shape (rows, text features, width)."""
        singles = self.table(prepared[IDS])
        pooled = (self.pooled(name, prepared)[:, None].expand(singles.shape[0], -1, -1) for name in self.lists)
        return torch.cat([singles, *pooled], dim=1) if self.lists else singles

    def pooled(self, name: str, prepared: Tensors) -> Tensor:
        """The mean of a feature's items, and zeros if it has none. One row for all stays one row."""
        if name in self.encoders:
            return self.encoders[name](self.table(prepared[name]), prepared[name] != PADDING)
        return mean_embedding(self.table, prepared[name])

    def tables(self) -> Tensors:
        """The rows of each vocabulary, to be read or written in place."""
        return {name: self.table.weight.data[stretch] for name, stretch in self._stretches.items()}

    def _rows(self, name: str, batch: Tensors) -> Tensor:
        rows = batch[name] + self._start_of[name]
        return rows * (batch[name] != PADDING) if name in self.lists else rows[:, -1:]


def flat(prepared: Tensors, vectors: Tensor) -> Tensor:
    """The numbers and the text features' vectors, side by side."""
    return torch.cat([prepared[NUMBERS], vectors.flatten(1)], dim=1)
