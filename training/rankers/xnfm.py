"""xNFM: an NFM in which each vocabulary has a width to suit its size, and a dense layer up to the common one."""

import torch
from torch import Tensor, nn

from nextwatch.store.models.inputs import NUMBERS
from nextwatch.training.layers import Tensors, embedding_table, mean_embedding
from nextwatch.training.rankers.fields import Fields, Shape
from nextwatch.training.rankers.neural import Architecture
from nextwatch.training.rankers.nfm import NeuralFM, NFMRanker


class XNFMRanker(NFMRanker):
    def build(self, shape: Shape) -> Architecture:
        return NeuralFM(self, shape, NarrowFields(shape, self.embedding + shape.heads))


class NarrowFields(Fields):
    """A vocabulary's width is the fourth root of its size, and from 2 to half the common width."""

    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__(shape, 0)
        del self.table
        self.texts, sizes = shape.task.inputs.texts, {n: len(terms) for n, terms in shape.task.vocabularies.items()}
        # Going on from earlier weights, a vocabulary that has grown keeps its width.
        earlier = shape.task.start.vocabularies if shape.task.start else {}
        saved = {name: shape.task.start.weights[f"table.{name}"].shape[1] for name in earlier if shape.task.start}
        widths = {name: max(min(round(size**0.25), width // 2), 2) for name, size in sizes.items()} | saved
        self.table_of = nn.ModuleDict({name: embedding_table(sizes[name], widths[name], sparse=True) for name in sizes})
        self.maps = nn.ModuleList(nn.Linear(widths[name], width, bias=False) for name in self.texts.values())

    def prepare(self, batch: Tensors) -> Tensors:
        return {NUMBERS: self.numbers(batch[NUMBERS])} | {name: batch[name] for name in self.texts}

    def forward(self, prepared: Tensors) -> Tensor:
        narrow = (mean_embedding(self.table_of[vocabulary], prepared[name]) for name, vocabulary in self.texts.items())  # type: ignore[arg-type]
        rows = prepared[NUMBERS].shape[0]
        return torch.stack([widen(own).expand(rows, -1) for widen, own in zip(self.maps, narrow, strict=True)])

    def tables(self) -> Tensors:
        return {name: table.get_parameter("weight").data for name, table in self.table_of.items()}
