"""The factorization machine (Rendle, 2010): a linear part, plus the inner product of every pair of fields."""

from torch import Tensor

from nextwatch.store.models.inputs import NUMBERS
from nextwatch.training.layers import Tensors
from nextwatch.training.rankers.crosses import PairPooling
from nextwatch.training.rankers.fields import Shape
from nextwatch.training.rankers.neural import Architecture, NeuralRanker
from nextwatch.training.rankers.wide import WithLinearPart


class FMRanker(NeuralRanker):
    hidden: tuple[()] = ()

    def build(self, shape: Shape) -> Architecture:
        return FactorizationMachine(shape, self.embedding)


class FactorizationMachine(WithLinearPart):
    def __init__(self, shape: Shape, embedding: int) -> None:
        super().__init__(shape, embedding)
        self.pairs = PairPooling(shape.numbers.width, embedding)
        self.width = self.terms

    def forward(self, prepared: Tensors) -> Tensor:
        return self.factorized(prepared, *self.parts(prepared))

    def factorized(self, prepared: Tensors, linear: Tensor, vectors: Tensor) -> Tensor:
        return linear + self.pairs(prepared[NUMBERS], vectors).sum(dim=1, keepdim=True)
