"""The ranking network of Covington, Adams and Sargin (2016), trained by weighted logistic regression."""

import math
from collections.abc import Iterator

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from nextwatch.store.models.runtimes import Format
from nextwatch.training import networks
from nextwatch.training.layers import Fields, Tensors, tower
from nextwatch.training.rankers.base import RankerModel, RankingTask

_LEAST_STEPS, _MOST_STEPS = 10, 1000


class RankingNetwork(nn.Module):
    def __init__(self, fields: Fields, hidden: tuple[int, ...], mean_label: float) -> None:
        super().__init__()
        self.fields = fields
        self.tower = tower(fields.width, hidden, 1)
        self.start = math.log(mean_label)

    def forward(self, batch: Tensors) -> Tensor:
        logits: Tensor = self.tower(self.fields.join(batch, list(self.fields.pooled(batch).values())))
        return logits[:, 0] + self.start


def weighted_logistic_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Every row is a negative once, and a positive with its label as the weight.

    The odds that minimise this are exactly the expected label. The paper counts only unclicked
    rows as negatives, which overstates it by 1 / (1 - click rate).
    """
    return (labels * softplus(-logits) + softplus(logits)).mean()


class YouTubeRanker(RankerModel, networks.NetworkSettings):
    embedding: PositiveInt = 16

    def train(self, task: RankingTask) -> tuple[Format, bytes]:
        torch.manual_seed(task.seed)
        batch, labels = networks.tensors(task.training.batch), torch.from_numpy(task.training.labels)
        held_batch, held_labels = (
            networks.tensors(task.validation.batch),
            torch.from_numpy(task.validation.labels),
        )
        fields = Fields(task.inputs, task.vocabularies, task.training.batch, self.embedding)
        network = RankingNetwork(fields, self.hidden, float(labels.mean()))
        batches = _shuffled(len(labels), self.batch_size)
        # Id embeddings overfit within a pass or two, so a round is a quarter of one.
        steps = min(max(len(labels) // self.batch_size // 4, _LEAST_STEPS), _MOST_STEPS)

        def losses() -> Iterator[Tensor]:
            for _, rows in zip(range(steps), batches, strict=False):
                yield weighted_logistic_loss(network(networks.rows_of(batch, rows)), labels[rows])

        def validation_loss() -> float:
            return float(weighted_logistic_loss(network(held_batch), held_labels))

        networks.optimise(network, self, losses, validation_loss if len(held_labels) else None, self.max_rounds)
        return "onnx", networks.export(network, batch)


def _shuffled(rows: int, batch_size: int) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(rows).tensor_split(max(rows // batch_size, 1))
