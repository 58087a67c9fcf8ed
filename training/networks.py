"""Training a torch network, and exporting it for serving."""

import copy
import io
import logging
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.inputs import Batch
from nextwatch.store.settings import Settings
from nextwatch.training import replicas
from nextwatch.training.layers import Tensors

logger = logging.getLogger(__name__)


class NetworkSettings(Settings):
    hidden: tuple[PositiveInt, ...] = (256, 128, 64)
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 0.002
    # Training stops after `max_rounds`, or once `patience` rounds have not bettered the validation loss.
    max_rounds: PositiveInt = 30
    patience: PositiveInt = 3


def device() -> torch.device:
    """A GPU, where there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def placed(network: nn.Module) -> Iterator[None]:
    """The network is on the `device` within, and on the processor afterwards, where it is exported and saved."""
    where = device()
    try:
        network.to(where)
        yield
        network.cpu()
    except RuntimeError as error:
        # Among replicas the cause may be a lost one, and the cluster starts them all again.
        if where.type == "cpu" or replicas.place()[1] > 1:
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise NextwatchError(
            f"Training on the GPU failed: {cause}. To train on the processor, set CUDA_VISIBLE_DEVICES to nothing."
        ) from error


def optimise(
    network: nn.Module,
    settings: NetworkSettings,
    losses: Callable[[], Iterable[Tensor]],
    validation_loss: Callable[[], float] | None,
    rounds: int,
    *,
    decay: float = 0,
    memory: float = 0.999,
    averaged_steps: int = 50,
    for_tables: Callable[[list[Tensor]], torch.optim.Optimizer] | None = None,
) -> int:
    """Take a step for each loss that a round's call to `losses` yields. Returns the rounds that were kept.

    The network ends with a running average of its weights, which is steadier than any one step's: as that
    was when the validation loss was lowest, if there is one.

    decay: The share by which each step shrinks the dense matrices.
    memory: Adam's second beta.
    for_tables: Makes the optimiser of the tables with sparse gradients, in place of Adam.
    """
    sparse: list[Tensor] = [m.weight for m in network.modules() if isinstance(m, nn.Embedding) and m.sparse]
    dense: list[Tensor] = [weight for weight in network.parameters() if all(weight is not other for other in sparse)]
    rate, betas = settings.learning_rate, (0.9, memory)
    groups = [
        {
            "params": [weight for weight in dense if _is_matrix(weight) == shrinks],
            "weight_decay": shrinks * decay / rate,
        }
        for shrinks in (True, False)
    ]
    optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, rate, betas, fused=True)]
    if sparse:
        optimisers.append(for_tables(sparse) if for_tables else torch.optim.SparseAdam(sparse, rate, betas))

    replicas.start_alike(network)
    average, steps = [weight.detach().clone() for weight in dense], 0
    best = (math.inf, rounds, network.state_dict())
    for number in range(1, rounds + 1):
        network.train()
        for loss in losses():
            for weight in (*dense, *sparse):
                weight.grad = None
            loss.backward()
            replicas.add_gradients(dense, sparse)
            for optimiser in optimisers:
                optimiser.step()
            steps += 1
            with torch.no_grad():
                torch._foreach_lerp_(average, dense, max(1 / averaged_steps, steps**-0.7))
        network.eval()
        with torch.no_grad(), _swapped(dense, average):
            measured = replicas.agreed(validation_loss()) if validation_loss else -number
            if measured < best[0]:
                best = (measured, number, copy.deepcopy(network.state_dict()))
        logger.debug("  round %d%s", number, f": validation loss {measured:.4f}" if validation_loss else "")
        if number - best[1] >= settings.patience:
            break
    network.load_state_dict(best[2])
    return best[1]


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim == 2 and weight.shape[1] > 1


@contextmanager
def _swapped(weights: list[Tensor], others: list[Tensor]) -> Iterator[None]:
    """By value: cuDNN needs a recurrent layer's weights to stay in their one block of memory."""
    own = [weight.clone() for weight in weights]
    torch._foreach_copy_(weights, others)
    yield
    torch._foreach_copy_(weights, own)


def tensors(batch: Batch) -> Tensors:
    return {name: torch.from_numpy(array) for name, array in batch.items()}


def rows_of(batch: Tensors, rows: Tensor) -> Tensors:
    return {name: tensor.index_select(0, rows) for name, tensor in batch.items()}


def export(network: nn.Module, example: Tensors) -> bytes:
    """As ONNX, with an input for each entry of a batch. Each can have any number of rows and of items."""
    names = list(example)
    axes = {name: {0: f"{name}_rows", 1: f"{name}_items"} for name in names}
    content = io.BytesIO()
    # The tracing exporter is deprecated, but it takes a tenth of the time and needs no further package.
    with warnings.catch_warnings(action="ignore"):
        inputs = tuple(tensor[:1].repeat(2, 1) for tensor in example.values())
        traced = _Positional(network, names).eval()
        torch.onnx.export(traced, inputs, content, input_names=names, dynamic_axes=axes, dynamo=False)  # type: ignore[arg-type]
    return content.getvalue()


class _Positional(nn.Module):
    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.names = names

    def forward(self, *inputs: Tensor) -> Any:
        return self.network(dict(zip(self.names, inputs, strict=True)))
