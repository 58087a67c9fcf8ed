"""Wide & Deep (Cheng et al., 2016): logistic regression with crosses named by hand, and ReLU layers beside it."""

import torch
from torch import Tensor

from nextwatch.training.layers import Layers, Tensors
from nextwatch.training.rankers.fields import Shape, flat
from nextwatch.training.rankers.neural import Architecture, NeuralRanker
from nextwatch.training.rankers.wide import Cross, WithCrosses, chosen_crosses


class WideDeepRanker(NeuralRanker):
    crosses: tuple[Cross, ...] | None = None

    def build(self, shape: Shape) -> Architecture:
        return _WideDeep(self, shape)


class _WideDeep(WithCrosses):
    def __init__(self, model: WideDeepRanker, shape: Shape) -> None:
        super().__init__(shape, model.embedding, chosen_crosses(model.crosses, shape.task.inputs))
        self.deep = Layers(shape.flat_width(model.embedding), model.hidden)
        self.width = self.terms + self.deep.width

    def forward(self, prepared: Tensors) -> Tensor:
        linear, vectors = self.parts(prepared)
        return torch.cat([linear, self.deep(flat(prepared, vectors))], dim=1)
