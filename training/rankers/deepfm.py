"""DeepFM (Guo et al., 2017): a factorization machine, and ReLU layers beside it on the same vectors."""

import torch
from torch import Tensor

from nextwatch.training.layers import Layers, Tensors
from nextwatch.training.rankers.fields import Shape, flat
from nextwatch.training.rankers.fm import FactorizationMachine
from nextwatch.training.rankers.neural import Architecture, NeuralRanker


class DeepFMRanker(NeuralRanker):
    def build(self, shape: Shape) -> Architecture:
        return _DeepFM(self, shape)


class _DeepFM(FactorizationMachine):
    def __init__(self, model: DeepFMRanker, shape: Shape) -> None:
        super().__init__(shape, model.embedding)
        self.deep = Layers(shape.flat_width(model.embedding), model.hidden)
        self.width = self.terms + self.deep.width

    def forward(self, prepared: Tensors) -> Tensor:
        linear, vectors = self.parts(prepared)
        return torch.cat([self.factorized(prepared, linear, vectors), self.deep(flat(prepared, vectors))], dim=1)
