"""The linear part of a ranker: a weight for each number, each term, and each pair in a cross named by hand."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.inputs import NUMBERS, Inputs
from nextwatch.training.layers import Tensors
from nextwatch.training.rankers.fields import Fields, Shape
from nextwatch.training.rankers.neural import Architecture

Cross = tuple[str, str]

CROSSED = "_crossed"
# A prime, among whose rows the pairs are hashed.
_CROSS_ROWS = 40_009
# A crossed number falls into one of the bands between these standard scores.
_BANDS = (-1.5, -1, -0.5, 0, 0.5, 1, 1.5)


class WithLinearPart(Architecture):
    """A term's linear weights lie beside its vector, so one lookup gives both."""

    def __init__(self, shape: Shape, embedding: int, fields: Fields | None = None) -> None:
        super().__init__()
        self.embedding, self.terms = embedding, shape.heads
        self.fields = fields or Fields(shape, embedding + self.terms)
        self.slopes = nn.Parameter(torch.zeros(shape.numbers.width, self.terms))

    def parts(self, prepared: Tensors) -> tuple[Tensor, Tensor]:
        """The linear part, of shape (rows, heads), and the text features' vectors."""
        vectors, weights = self.fields(prepared).split([self.embedding, self.terms], dim=2)
        return torch.addmm(weights.sum(dim=0), prepared[NUMBERS], self.slopes), vectors


class WithCrosses(WithLinearPart):
    """A list is crossed by its last item."""

    bands: Tensor

    def __init__(self, shape: Shape, embedding: int, crosses: Sequence[Cross]) -> None:
        super().__init__(shape, embedding)
        self.crosses, self.inputs = crosses, shape.task.inputs
        zeros = torch.zeros(_CROSS_ROWS if crosses else 1, self.terms)
        self.pairs = nn.Embedding.from_pretrained(zeros, freeze=False, sparse=True)
        self.register_buffer("bands", torch.tensor(_BANDS), persistent=False)

    def prepare(self, batch: Tensors) -> Tensors:
        prepared = super().prepare(batch)
        numbers = prepared[NUMBERS]

        def classes(name: str) -> Tensor:
            if name in self.inputs.texts:
                return batch[name][:, -1].long().expand(numbers.shape[0])
            return (numbers[:, self.inputs.column_of(name), None] > self.bands).sum(dim=1)

        keys = [classes(a) * 7919 + classes(b) * 104_729 + 611 * n for n, (a, b) in enumerate(self.crosses)]
        return prepared | ({CROSSED: torch.stack(keys, dim=1) % _CROSS_ROWS} if keys else {})

    def parts(self, prepared: Tensors) -> tuple[Tensor, Tensor]:
        linear, vectors = super().parts(prepared)
        if self.crosses:
            linear = linear + self.pairs(prepared[CROSSED].T).sum(dim=0)
        return linear, vectors


def chosen_crosses(given: Sequence[Cross] | None, inputs: Inputs) -> list[Cross]:
    """By default, those of a few useful crosses whose features the ranker has."""
    known = {*inputs.texts, *(name for name, width in inputs.numbers.items() if width == 1)}
    if unknown := {name for cross in given or () for name in cross} - known:
        raise NextwatchError(f"ranker.crosses: there is no '{min(unknown)}'. Choose from {', '.join(sorted(known))}.")
    usual = [("surface", "duration_seconds"), ("user_mean_seconds", "duration_seconds"), ("age", "tags")]
    return [cross for cross in (usual if given is None else given) if known.issuperset(cross)]
