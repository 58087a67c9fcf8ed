"""The ranking network of Covington, Adams and Sargin (2016): all the fields side by side, under ReLU layers."""

from torch import Tensor

from nextwatch.training.encoders import EncoderSettings
from nextwatch.training.layers import Layers, Tensors
from nextwatch.training.rankers.fields import Fields, Shape, flat
from nextwatch.training.rankers.neural import Architecture, NeuralRanker


class YouTubeRanker(NeuralRanker):
    # By default the history is its mean.
    encoder: EncoderSettings | None = None

    def build(self, shape: Shape) -> Architecture:
        return _YouTube(self, shape)


class _YouTube(Architecture):
    def __init__(self, model: YouTubeRanker, shape: Shape) -> None:
        super().__init__()
        self.fields = Fields(shape, model.embedding, model.encoder)
        self.deep = Layers(shape.flat_width(model.embedding), model.hidden)
        self.width = self.deep.width

    def forward(self, prepared: Tensors) -> Tensor:
        return self.deep(flat(prepared, self.fields(prepared)))
