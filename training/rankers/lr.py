"""Logistic regression, with crosses named by hand."""

from typing import Literal

from pydantic import PositiveFloat
from torch import Tensor

from nextwatch.training.layers import Tensors
from nextwatch.training.rankers.fields import Shape
from nextwatch.training.rankers.neural import Architecture, NeuralRanker
from nextwatch.training.rankers.wide import Cross, WithCrosses, chosen_crosses


class LogisticRanker(NeuralRanker):
    hidden: tuple[()] = ()
    embedding: Literal[0] = 0
    crosses: tuple[Cross, ...] | None = None
    learning_rate: PositiveFloat = 0.005

    def build(self, shape: Shape) -> Architecture:
        return _Logistic(self, shape)


class _Logistic(WithCrosses):
    def __init__(self, model: LogisticRanker, shape: Shape) -> None:
        super().__init__(shape, model.embedding, chosen_crosses(model.crosses, shape.task.inputs))
        self.width = self.terms

    def forward(self, prepared: Tensors) -> Tensor:
        return self.parts(prepared)[0]
