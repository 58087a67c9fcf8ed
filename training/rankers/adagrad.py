"""An optimiser for embedding tables, whose cost follows the batch and not the table."""

from collections.abc import Iterable

import torch
from torch import Tensor

# Each row starts as if it had been seen this often. So a rare term learns little, and cannot memorise its few rows.
_PRIOR_SIGHTINGS = 300
# Steps shrink no further than this, so that common terms keep learning.
_MOST_SIGHTINGS = 3000
_MEMORY = 0.98


class RowAdagrad(torch.optim.Optimizer):
    """Adagrad with one accumulator a row, on sparse gradients that need not be sorted or merged.

    Gradients are first divided by their column's usual size, so that a row can hold weights of different kinds.
    """

    def __init__(self, tables: Iterable[Tensor], rate: float) -> None:
        super().__init__(tables, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for table in group["params"]:
            if table.grad is None or not table.grad._nnz():
                continue
            rows, gradients, state = table.grad._indices()[0], table.grad._values(), self.state[table]
            squares = gradients * gradients
            usual = squares.mean(dim=0) + 1e-30
            if not state:
                state |= {"usual": usual, "seen": table.new_full([len(table)], _PRIOR_SIGHTINGS)}
            scales = state["usual"].lerp_(usual, 1 - _MEMORY).reciprocal()
            state["seen"].index_add_(0, rows, squares @ (scales / len(scales)))
            rates = state["seen"].index_select(0, rows).clamp_(max=_MOST_SIGHTINGS).rsqrt_().mul_(-group["lr"])
            # With `alpha`, this takes three times as long.
            table.index_add_(0, rows, gradients.mul_(scales.sqrt()).mul_(rates[:, None]))
