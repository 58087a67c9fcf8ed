"""One network trained by several processes. Alone, a process finds that all of this changes nothing.

Each has the same seed, and so draws the same batches, but computes the loss of only its own part of each. The
parts' gradients add up to the batch's, so the run is a single process's, but for dropout and rounding.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, distributed, nn


def place() -> tuple[int, int]:
    """This process's number, and how many there are."""
    return (distributed.get_rank(), distributed.get_world_size()) if _are_several() else (0, 1)


def own(batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """This process's rows, which may be none."""
    number, count = place()
    return batch if count == 1 else {name: tensor.tensor_split(count)[number] for name, tensor in batch.items()}


def start_alike(network: nn.Module) -> None:
    """The seed does not settle weights that were pretrained on several threads."""
    if _are_several():
        for tensor in network.state_dict().values():
            distributed.broadcast(tensor, 0)


def agreed(value: float) -> float:
    """The first process's, so that all stop together even if their processors round differently."""
    if not _are_several():
        return value
    shared = torch.tensor(value, dtype=torch.float64)
    distributed.broadcast(shared, 0)
    return float(shared)


def add_gradients(dense: Sequence[Tensor], sparse: Sequence[Tensor]) -> None:
    """Give every process their sum. A weight that no part has used still has none."""
    if not _are_several():
        return
    used = dense[0].new_tensor([weight.grad is not None for weight in (*dense, *sparse)])
    gradients = (torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in dense)
    flat = torch.cat([*(gradient.flatten() for gradient in gradients), used])
    distributed.all_reduce(flat)
    *sums, used = flat.split([*(weight.numel() for weight in dense), len(used)])
    is_used = used.bool().tolist()
    for weight, total, counts in zip(dense, sums, is_used, strict=False):
        weight.grad = total.view_as(weight) if counts else None
    for weight, counts in zip(sparse, is_used[len(dense) :], strict=True):
        if counts:
            weight.grad = (_no_rows(weight) if weight.grad is None else weight.grad).coalesce()
            distributed.all_reduce(weight.grad)


def _no_rows(table: Tensor) -> Tensor:
    rows = table.new_empty((1, 0), dtype=torch.long)
    return torch.sparse_coo_tensor(rows, table.detach()[:0], table.shape, check_invariants=False)


def _are_several() -> bool:
    return distributed.is_available() and distributed.is_initialized()
