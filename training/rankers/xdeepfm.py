"""xDeepFM (Lian et al., 2018): crosses of rising order between whole vectors, beside a linear part and ReLU layers."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from nextwatch.store.models.inputs import NUMBERS
from nextwatch.training.layers import Layers, Tensors
from nextwatch.training.rankers.crosses import CompressedCrosses
from nextwatch.training.rankers.fields import Shape, flat
from nextwatch.training.rankers.neural import Architecture, NeuralRanker
from nextwatch.training.rankers.wide import WithLinearPart

# The crosses cost the square of the fields, so the numbers are mapped to a few.
_NUMBER_FIELDS = 4


class XDeepFMRanker(NeuralRanker):
    # How many maps each order of crosses has.
    maps: tuple[PositiveInt, ...] = Field((16, 16), min_length=1)

    def build(self, shape: Shape) -> Architecture:
        return _XDeepFM(self, shape)


class _XDeepFM(WithLinearPart):
    def __init__(self, model: XDeepFMRanker, shape: Shape) -> None:
        super().__init__(shape, model.embedding)
        self.to_fields = nn.Linear(shape.numbers.width, _NUMBER_FIELDS * model.embedding)
        self.crosses = CompressedCrosses(_NUMBER_FIELDS + len(shape.task.inputs.texts), model.maps)
        self.deep = Layers(shape.flat_width(model.embedding), model.hidden)
        self.width = self.terms + sum(model.maps) + self.deep.width

    def forward(self, prepared: Tensors) -> Tensor:
        linear, vectors = self.parts(prepared)
        of_numbers = self.to_fields(prepared[NUMBERS]).reshape(-1, _NUMBER_FIELDS, self.embedding)
        crossed = self.crosses(torch.cat([of_numbers.transpose(0, 1), vectors]))
        return torch.cat([linear, crossed, self.deep(flat(prepared, vectors))], dim=1)
