"""A batch as the ranking networks take it: standardised numbers, and a vector for each text feature."""

from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nextwatch.store.models.inputs import FIRST_TERM, NUMBERS, PADDING
from nextwatch.training.encoders import EncoderSettings, HistoryEncoder
from nextwatch.training.layers import Numbers, Tensors, embedding_table, mean_embedding
from nextwatch.training.rankers.base import RankingTask

_ITEMS, _COUNTS = "_items", "_counts"
_FEW_TERMS = 100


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
    """Every vocabulary is a stretch of one table, so that a training step makes one lookup.

    That would export as a loop. So the exported network looks up each feature apart, and the user's only once.
    """

    def __init__(self, shape: Shape, width: int, encoder: EncoderSettings | None = None) -> None:
        super().__init__()
        texts, vocabularies = shape.task.inputs.texts, shape.task.vocabularies
        self.numbers, self.lists = shape.numbers, shape.lists
        encoded = {encoder.history: HistoryEncoder(encoder, width)} if encoder and encoder.history in self.lists else {}
        self.encoders = nn.ModuleDict(encoded)
        self._averaged = [name for name in texts if name not in encoded]
        self.names = [*self._averaged, *encoded]

        sizes = {name: FIRST_TERM + len(vocabularies[name]) for name in texts.values()}
        # The table's first row is the padding of every list. A missing single term has a row of its own to learn.
        starts = accumulate(sizes.values(), initial=1)
        self._stretches = {name: slice(at, at + size) for (name, size), at in zip(sizes.items(), starts, strict=False)}
        self._start_of = {name: self._stretches[vocabulary].start for name, vocabulary in texts.items()}
        self.table = embedding_table(sum(sizes.values()), width, sparse=True)
        # The terms of a small vocabulary start far enough apart for the layers above to notice them at once.
        for name, stretch in self._stretches.items():
            self.table.weight.data[stretch] *= 1 if sizes[name] > _FEW_TERMS else 10

    def prepare(self, batch: Tensors) -> Tensors:
        """All that needs no weights. Training does this once for several steps."""
        prepared = {NUMBERS: self.numbers(batch[NUMBERS])} | {name: self._rows(name, batch) for name in self.names}
        if torch.onnx.is_in_onnx_export():
            return prepared
        bags = [prepared.pop(name) for name in self._averaged]
        counts = torch.stack([bag.count_nonzero(dim=1) for bag in bags], dim=1)
        return prepared | {_ITEMS: torch.cat(bags, dim=1), _COUNTS: counts}

    def forward(self, prepared: Tensors) -> Tensor:
        """Shape (text features, rows, width)."""
        rows = prepared[NUMBERS].shape[0]
        if torch.onnx.is_in_onnx_export():
            return torch.stack([self.pooled(name, prepared).expand(rows, -1) for name in self.names])
        items, counts = prepared[_ITEMS].flatten(), prepared[_COUNTS].flatten()
        items = items.index_select(0, items.nonzero()[:, 0]).long()
        means = nn.functional.embedding_bag(items, self.table.weight, counts.cumsum(0) - counts, sparse=True)
        vectors = means.view(rows, len(self._averaged), -1).transpose(0, 1)
        encoded = [self.pooled(name, prepared)[None] for name in self.encoders]
        return torch.cat([vectors, *encoded]) if encoded else vectors

    def pooled(self, name: str, prepared: Tensors) -> Tensor:
        """The mean of a feature's items, and zeros if it has none. One row for all stays one row."""
        if name in self.encoders:
            return self.encoders[name](self.table(prepared[name]), prepared[name] != PADDING)
        return mean_embedding(self.table, prepared[name])

    def tables(self) -> Tensors:
        """The rows of each vocabulary, to be read or written in place."""
        return {name: self.table.weight.data[stretch] for name, stretch in self._stretches.items()}

    def _rows(self, name: str, batch: Tensors) -> Tensor:
        if name in self.lists:
            return batch[name] + self._start_of[name] * batch[name].clamp(max=1)
        return batch[name][:, -1:] + self._start_of[name]


def flat(prepared: Tensors, vectors: Tensor) -> Tensor:
    """The numbers and the text features' vectors, side by side."""
    return torch.cat([prepared[NUMBERS], vectors.transpose(0, 1).flatten(1)], dim=1)
