"""The neural factorization machine (He and Chua, 2017): the pooled pairs, unsummed, under ReLU layers."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from nextwatch.store.models.inputs import NUMBERS
from nextwatch.training.layers import Layers, Tensors
from nextwatch.training.rankers.crosses import PairPooling
from nextwatch.training.rankers.fields import Fields, Shape
from nextwatch.training.rankers.neural import Architecture, NeuralRanker
from nextwatch.training.rankers.wide import WithLinearPart


class NFMRanker(NeuralRanker):
    # All that the layers learn of a row has to pass through one vector.
    embedding: PositiveInt = 32
    hidden: tuple[PositiveInt, ...] = (64, 32, 16)

    def build(self, shape: Shape) -> Architecture:
        return NeuralFM(self, shape)


class NeuralFM(WithLinearPart):
    def __init__(self, model: NFMRanker, shape: Shape, fields: Fields | None = None) -> None:
        super().__init__(shape, model.embedding, fields)
        self.pairs = PairPooling(shape.numbers.width, model.embedding)
        self.deep = Layers(model.embedding, model.hidden)
        self.width = self.terms + self.deep.width

    def forward(self, prepared: Tensors) -> Tensor:
        linear, pooled = self.pooled(prepared)
        return torch.cat([linear, self.deep(pooled)], dim=1)

    def pooled(self, prepared: Tensors) -> tuple[Tensor, Tensor]:
        linear, vectors = self.parts(prepared)
        return linear, self.pairs(prepared[NUMBERS], vectors)
