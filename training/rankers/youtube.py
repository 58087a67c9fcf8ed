"""The ranking network of Covington, Adams and Sargin (2016), trained by weighted logistic regression."""

from collections.abc import Iterator

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import mse_loss, softplus

from nextwatch.store.models.runtimes import Format
from nextwatch.training import networks
from nextwatch.training.encoders import EncoderSettings
from nextwatch.training.layers import Fields, Tensors, tower
from nextwatch.training.rankers.base import RankerModel, RankingTask

_LEAST_STEPS, _MOST_STEPS = 10, 1000


class RankingNetwork(nn.Module):
    """Beyond the paper, a second output predicts log(1 + label), in training only.

    A few very long watches dominate the weighted loss. This steadier target shapes the hidden layers.
    """

    def __init__(self, fields: Fields, hidden: tuple[int, ...], labels: Tensor) -> None:
        super().__init__()
        self.fields = fields
        self.tower = tower(fields.width, hidden, 2)
        self.start = nn.Parameter(torch.stack([labels.mean().log(), labels.log1p().mean()]))

    def outputs(self, batch: Tensors) -> Tensor:
        return self.tower(self.fields.join(batch, list(self.fields.pooled(batch).values()))) + self.start

    def forward(self, batch: Tensors) -> Tensor:
        return self.outputs(batch)[:, 0]


def weighted_logistic_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Every row is a negative once, and a positive with its label as the weight.

    The odds that minimise this are exactly the expected label. The paper counts only unclicked
    rows as negatives, which overstates it by 1 / (1 - click rate).
    """
    return (labels * softplus(-logits) + softplus(logits)).mean()


class YouTubeRanker(RankerModel, networks.NetworkSettings):
    # Every candidate of every request passes through these.
    hidden: tuple[PositiveInt, ...] = (128, 64, 32)
    embedding: PositiveInt = 8
    # By default the history is its mean.
    encoder: EncoderSettings | None = None
    # The weight of the second output's squared error.
    auxiliary: NonNegativeFloat = 5

    def train(self, task: RankingTask) -> tuple[Format, bytes]:
        torch.manual_seed(task.seed)
        batch, labels = networks.tensors(task.training.batch), torch.from_numpy(task.training.labels)
        held_batch, held_labels = (
            networks.tensors(task.validation.batch),
            torch.from_numpy(task.validation.labels),
        )
        fields = Fields(task.inputs, task.vocabularies, task.training.batch, self.embedding, self.encoder)
        network = RankingNetwork(fields, self.hidden, labels)
        batches = _shuffled(len(labels), self.batch_size)
        # Id embeddings overfit within a pass or two, so a round is a quarter of one.
        steps = min(max(len(labels) // self.batch_size // 4, _LEAST_STEPS), _MOST_STEPS)

        def losses() -> Iterator[Tensor]:
            for _, rows in zip(range(steps), batches, strict=False):
                logits, logarithms = network.outputs(networks.rows_of(batch, rows)).unbind(dim=1)
                steadying = self.auxiliary * mse_loss(logarithms, labels[rows].log1p())
                yield weighted_logistic_loss(logits, labels[rows]) + steadying

        def validation_loss() -> float:
            return float(weighted_logistic_loss(network(held_batch), held_labels))

        networks.optimise(network, self, losses, validation_loss if len(held_labels) else None, self.max_rounds)
        return "onnx", networks.export(network, batch)


def _shuffled(rows: int, batch_size: int) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(rows).tensor_split(max(rows // batch_size, 1))
