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
    number, count = place()
    if count == 1:
        return
    # Whether each process has a gradient for each weight and, if that is sparse, how many entries it has.
    entries = dense[0].new_zeros(len(dense) + len(sparse), count)
    entries[:, number] = entries.new_tensor([_entries(weight.grad) for weight in (*dense, *sparse)])
    gradients = (torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in dense)
    flat = torch.cat([tensor.flatten() for tensor in (*gradients, entries)])
    distributed.all_reduce(flat)
    *sums, entries = flat.split([*(weight.numel() for weight in dense), entries.numel()])
    sizes = entries.view(-1, count).long().tolist()
    for weight, total, own_sizes in zip(dense, sums, sizes, strict=False):
        weight.grad = total.view_as(weight) if any(own_sizes) else None
    for weight, own_sizes in zip(sparse, sizes[len(dense) :], strict=True):
        weight.grad = _end_to_end(weight, own_sizes, number) if any(own_sizes) else None


def _entries(gradient: Tensor | None) -> int:
    return 0 if gradient is None else gradient._nnz() if gradient.is_sparse else 1


def _end_to_end(table: Tensor, sizes: list[int], number: int) -> Tensor:
    """Not merged by row, since an optimiser may count the entries."""
    rows, values = table.new_zeros(sum(sizes), dtype=torch.long), table.new_zeros(sum(sizes), table.shape[1])
    if table.grad is not None:
        rows.split(sizes)[number].copy_(table.grad._indices()[0])
        values.split(sizes)[number].copy_(table.grad._values())
    for tensor in (rows, values):
        distributed.all_reduce(tensor)
    return torch.sparse_coo_tensor(rows[None], values, table.shape, check_invariants=False)


def _are_several() -> bool:
    return distributed.is_available() and distributed.is_initialized()
