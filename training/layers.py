"""Parts that the neural models share."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.inputs import FIRST_TERM, NUMBERS, PADDING

Tensors = dict[str, Tensor]

# Past this many rows, updating only the rows that a batch used is faster than updating the table.
_SPARSE_ROWS = 50_000
_STATISTICS_ROWS = 100_000


class Numbers(nn.Module):
    """Makes raw numbers safe for a network: compressed, held to the range seen in training, and standardised.

    A missing number becomes 0. With `flags`, each column that had any in training gets a flag beside it.
    """

    low: Tensor
    high: Tensor
    centre: Tensor
    scale: Tensor
    flagged: Tensor

    def __init__(self, training: Tensor, *, flags: bool = True) -> None:
        super().__init__()
        self.columns = training.shape[1]
        values = np.ma.masked_invalid(_compress(training[:: len(training) // _STATISTICS_ROWS + 1]).numpy())
        spread = np.ma.masked_less(values.std(axis=0), 1e-6)
        statistics = {
            "low": values.min(axis=0),
            "high": values.max(axis=0),
            "centre": values.mean(axis=0),
            "scale": 1 / spread,
        }
        for name, statistic in statistics.items():
            self.register_buffer(name, torch.from_numpy(statistic.filled(0).astype(np.float32)))
        missing = np.ma.getmaskarray(values) & flags
        self.register_buffer("flagged", torch.from_numpy(np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))))

    @property
    def width(self) -> int:
        return self.columns + len(self.flagged)

    def forward(self, numbers: Tensor) -> Tensor:
        missing = numbers.isnan()
        held = torch.minimum(torch.maximum(_compress(numbers), self.low), self.high)
        standard = torch.where(missing, 0.0, (held - self.centre) * self.scale)
        if not len(self.flagged):
            return standard
        # A product picks columns several times faster than indexing does.
        return torch.cat([standard, missing.float() @ self._picker(numbers.device)], dim=1)

    def _picker(self, device: torch.device) -> Tensor:
        return torch.from_numpy(np.equal.outer(range(self.columns), self.flagged.tolist())).float().to(device)


def _compress(numbers: Tensor) -> Tensor:
    return numbers.sign() * (numbers.abs() + 1).log()


class Summed(nn.Module):
    """A batch as one vector a row: a linear map of the numbers, plus the mean embedding of each text feature.

    No shape depends on which values occur, so a later run can go on from its weights.
    """

    def __init__(
        self, texts: Mapping[str, str], vocabularies: Mapping[str, Vocabulary], numbers: Tensor, width: int
    ) -> None:
        super().__init__()
        self.width = width
        self.texts = {name: vocabulary for name, vocabulary in texts.items() if len(vocabularies[vocabulary])}
        self.tables = nn.ModuleDict({v: embedding_table(len(vocabularies[v]), width) for v in self.texts.values()})
        self.numbers = Numbers(numbers, flags=False) if numbers.shape[1] else None
        self.map = nn.Parameter(torch.zeros(numbers.shape[1], width))

    def forward(self, batch: Tensors) -> Tensor:
        numbers = batch[NUMBERS]
        total = numbers.new_zeros(numbers.shape[0], self.width)
        if self.numbers:
            # Scaled so that a step moves the sum about as far as it moves an embedding.
            total = self.numbers(numbers) @ self.map / len(self.map)
        for name, vocabulary in self.texts.items():
            total = total + mean_embedding(cast(nn.Embedding, self.tables[vocabulary]), batch[name])
        return total


def mean_embedding(table: nn.Embedding, items: Tensor) -> Tensor:
    if items.shape[1] == 1:
        return table(items[:, -1])
    present = items != PADDING
    counts = present.sum(dim=1)
    if table.training:
        # Skipping the padding is several times faster, but would export as a loop.
        starts = (counts.cumsum(0) - counts).to(items.dtype)
        totals = nn.functional.embedding_bag(items[present], table.weight, starts, mode="sum", sparse=table.sparse)
    else:
        # ONNX Runtime adds along the first axis fastest.
        totals = table(items.T).sum(dim=0)
    return totals / counts.clamp(min=1)[:, None]


def embedding_table(terms: int, width: int, *, sparse: bool = False) -> nn.Embedding:
    table = nn.Embedding(FIRST_TERM + terms, width, padding_idx=PADDING, sparse=sparse or terms > _SPARSE_ROWS)
    with torch.no_grad():
        table.weight.normal_(std=0.02)
        table.weight[:FIRST_TERM] = 0
    return table


class Layers(nn.Sequential):
    """ReLU layers, or none. `width` is the last one's."""

    def __init__(self, inputs: int, hidden: Sequence[int]) -> None:
        widths = [inputs, *hidden]
        super().__init__(*(layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())))
        self.width = widths[-1]


def tower(inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
    """ReLU layers, then a linear one."""
    layers = Layers(inputs, hidden)
    return nn.Sequential(*layers, nn.Linear(layers.width, outputs))
