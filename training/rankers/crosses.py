"""The interactions of the feature-cross family. Vectors have shape (fields, rows, width)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class PairPooling(nn.Module):
    """The sum of the element-wise products of every pair of fields: ½[(Σv)² - Σv²].

    Each number is a field too, whose vector is its value times a learned one.
    """

    def __init__(self, numbers: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.randn(numbers, width) * 0.02)

    def forward(self, numbers: Tensor, vectors: Tensor) -> Tensor:
        return self.from_sums(numbers, vectors.sum(dim=0), (vectors * vectors).sum(dim=0))

    def from_sums(self, numbers: Tensor, totals: Tensor, squares: Tensor) -> Tensor:
        """Given the text fields' Σv and Σv²."""
        totals = totals + numbers @ self.vectors
        squares = squares + (numbers * numbers) @ (self.vectors * self.vectors)
        return 0.5 * (totals * totals - squares)


class RankOneCrosses(nn.Module):
    """Layers of x ← x₀ (x · w) + b + x.

    Each x is a multiple of x₀ plus the biases so far, so the layers need only follow that multiple.
    """

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(layers, width) * 0.1 / width**0.5)
        self.biases = nn.Parameter(torch.zeros(layers, width))

    def forward(self, first: Tensor) -> Tensor:
        so_far = self.biases.cumsum(dim=0)
        factors, shifts = nn.functional.linear(first, self.weights) + 1, (so_far[:-1] * self.weights[1:]).sum(dim=1)
        multiple = factors[:, :1]
        for layer in range(1, len(self.weights)):
            multiple = multiple * factors[:, layer : layer + 1] + shifts[layer - 1]
        return first * multiple + so_far[-1]


class FullCrosses(nn.Module):
    """Layers of x ← x₀ ⊙ (W x + b) + x."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))
        for weight in self.parameters():
            weight.data *= 0.1

    def forward(self, first: Tensor) -> Tensor:
        crossed = first
        for layer in self.layers:
            crossed = first * layer(crossed) + crossed
        return crossed


class CompressedCrosses(nn.Module):
    """Each map of a layer is a weighted sum of the element-wise products of the last layer's maps with the fields.

    The result has each map of every layer, summed over the width.
    """

    def __init__(self, fields: int, maps: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a * fields, b, bias=False) for a, b in pairwise([fields, *maps]))

    def forward(self, vectors: Tensor) -> Tensor:
        maps = fields = vectors.permute(1, 2, 0)
        sums = []
        for layer in self.layers:
            maps = layer((maps[:, :, :, None] * fields[:, :, None, :]).flatten(2))
            sums.append(maps.sum(dim=1))
        return torch.cat(sums, dim=1)
