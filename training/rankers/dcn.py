"""The deep and cross network (Wang et al., 2017 and 2021): layers that each add an order of crosses, beside ReLUs."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from nextwatch.training.layers import Layers, Tensors
from nextwatch.training.rankers.crosses import FullCrosses, RankOneCrosses
from nextwatch.training.rankers.fields import Fields, Shape, flat
from nextwatch.training.rankers.neural import Architecture, NeuralRanker


class DCNRanker(NeuralRanker):
    cross: Literal["rank_one", "full"] = "rank_one"
    cross_layers: PositiveInt = 3

    def build(self, shape: Shape) -> Architecture:
        return _DeepAndCross(self, shape)


class _DeepAndCross(Architecture):
    def __init__(self, model: DCNRanker, shape: Shape) -> None:
        super().__init__()
        width = shape.flat_width(model.embedding)
        self.fields = Fields(shape, model.embedding)
        self.crosses = (FullCrosses if model.cross == "full" else RankOneCrosses)(width, model.cross_layers)
        self.deep = Layers(width, model.hidden)
        self.width = width + self.deep.width

    def forward(self, prepared: Tensors) -> Tensor:
        first = flat(prepared, self.fields(prepared))
        return torch.cat([self.crosses(first), self.deep(first)], dim=1)
