"""What the ranking networks share: their settings, their last layer, and the course of a training run."""

import time
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.heads import CLICK
from nextwatch.store.models.inputs import NUMBERS
from nextwatch.training import networks, replicas
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.layers import Numbers, Tensors
from nextwatch.training.rankers.adagrad import RowAdagrad
from nextwatch.training.rankers.base import Labelled, RankerModel, RankingTask, Trained
from nextwatch.training.rankers.fields import Fields, Shape
from nextwatch.training.rankers.objectives import SAMPLE_ROWS, Goal

_LEAST_STEPS, _MOST_STEPS = 10, 1000
# Rows are read in runs, from all over the samples, and shuffled in a buffer.
_RUN_ROWS, _BUFFER_ROWS = 64, 131_072
# So many rows are prepared at once, which stay in the processor's cache.
_PIECE_ROWS = 2048
_HELD_OUT_ROWS = 100_000
# Positions are told apart exactly at the top, and more roughly further down.
_POSITION_EDGES = (0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64)
_VALUES, _WEIGHTS, _POSITION = "_values", "_weights", "_position"


class Architecture(nn.Module):
    """From prepared rows to the last layer's input, of shape (rows, `width`).

    That may begin with `terms` columns, one for each head, which start out as that head's logit.
    """

    fields: Fields
    width: int
    terms = 0

    def prepare(self, batch: Tensors) -> Tensors:
        return self.fields.prepare(batch)


class RankingNetwork(nn.Module):
    """An architecture under a linear layer. In training, each position adds a learned amount to each logit."""

    shares: Tensor

    def __init__(self, architecture: Architecture, goal: Goal, sample: Labelled, *, position: bool) -> None:
        super().__init__()
        self.architecture, self.goal = architecture, goal
        values, weights = goal.targets(sample)
        rates = ((values * weights).sum(axis=0) + 0.5) / (weights.sum(axis=0) + 1)
        self.last = nn.Linear(architecture.width, len(rates))
        self.last.bias.data = torch.from_numpy(np.log(rates / (1 - rates)))
        if architecture.terms:
            head_of = (torch.arange(len(rates)) - goal.own_logits + 1).clamp(min=0)
            self.last.weight.data[:, : architecture.terms] = nn.functional.one_hot(head_of)

        counts = np.bincount(_position_classes(sample), sample.weights, len(_POSITION_EDGES) + 2)
        self.register_buffer("shares", torch.from_numpy(counts / counts.sum()).float())
        varies = position and np.count_nonzero(counts) > 1
        self.positions = nn.Parameter(torch.zeros(len(counts), len(rates))) if varies else None

    def forward(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """As it is served: the logits at the mean position, and the last layer's input."""
        hidden = self.architecture(self.architecture.prepare(batch))
        return self.last(hidden), hidden

    @torch.no_grad()
    def examples(self, rows: Labelled) -> Tensors:
        values, weights = self.goal.targets(rows)
        arrays = rows.batch | {_VALUES: values, _WEIGHTS: weights, _POSITION: _position_classes(rows)}
        tensors = {name: tensor.to(self.shares.device) for name, tensor in networks.tensors(arrays).items()}
        return self.architecture.prepare(tensors) | {name: tensors[name] for name in (_VALUES, _WEIGHTS, _POSITION)}

    def loss(self, examples: Tensors) -> Tensor:
        """Summed over the rows."""
        logits = self.last(self.architecture(examples))
        if self.positions is not None:
            # Ten times the usual step, so that the positions claim their part before the other features can.
            effects = 10 * (self.positions - self.shares @ self.positions)
            logits = logits + effects.index_select(0, examples[_POSITION])
        return binary_cross_entropy_with_logits(logits, examples[_VALUES], examples[_WEIGHTS], reduction="sum")

    def weights(self) -> Tensors:
        """To be read or written in place. A table's name ends in that of its vocabulary."""
        return self.state_dict() | {f"table.{name}": rows for name, rows in self.architecture.fields.tables().items()}


class NeuralRanker(RankerModel, networks.NetworkSettings):
    # Every candidate of every request passes through these.
    hidden: tuple[PositiveInt, ...] = (64, 32, 32)
    embedding: PositiveInt = 8
    # For the embeddings, whose steps shrink as each is seen more often.
    table_rate: PositiveFloat = 0.015
    max_rounds: PositiveInt = 60
    patience: PositiveInt = 5

    @abstractmethod
    def build(self, shape: Shape) -> Architecture: ...

    def train(self, task: RankingTask) -> Trained:
        torch.manual_seed(task.seed)
        network, rows_per_second = self.network(task), 0.0
        if task.passes != 0:
            with networks.placed(network):
                rows_per_second = self._learn(network, task)
        content = networks.export(network, networks.tensors(task.training[:1].batch))
        weights = {name: weight.numpy() for name, weight in network.weights().items() if ".table" not in name}
        kept = {"lists": network.architecture.fields.lists, "goal": network.goal.model_dump()}
        checkpoint = Checkpoint(self._form(task) | kept, 0, task.vocabularies, weights, {})
        return Trained("onnx", content, network.goal.heads(self), rows_per_second, checkpoint)

    def _learn(self, network: RankingNetwork, task: RankingTask) -> float:
        """Returns the rows that it stepped over in a second."""
        steps = _steps(network, task.training, self.batch_size, np.random.default_rng(task.seed))
        a_pass = max(len(task.training) // self.batch_size, 1)
        # Id embeddings overfit within a pass or two, so a round is a quarter of one.
        a_round = a_pass if task.passes else min(max(a_pass // 4, _LEAST_STEPS), _MOST_STEPS)
        held_out = _pieces(network, task.validation.at_most(_HELD_OUT_ROWS))
        rows, seconds = 0, 0.0

        def losses() -> Iterator[Tensor]:
            nonlocal rows, seconds
            began = time.perf_counter()
            for examples in islice(steps, a_round):
                rows += len(examples[_VALUES])
                yield network.loss(replicas.own(examples)) / len(examples[_VALUES])
            seconds += time.perf_counter() - began

        networks.optimise(
            network,
            self,
            losses,
            (lambda: float(sum(map(network.loss, held_out)))) if held_out else None,
            task.passes or self.max_rounds,
            averaged_steps=150,
            for_tables=partial(RowAdagrad, rate=self.table_rate),
        )
        return rows / seconds

    def network(self, task: RankingTask) -> RankingNetwork:
        sample, start = task.training.at_most(SAMPLE_ROWS), task.start
        numbers = Numbers(torch.from_numpy(np.array(sample.batch[NUMBERS])))
        lists = [name for name in task.inputs.texts if sample.batch[name].shape[1] > 1]
        if start is None:
            goal = Goal.of(self, task, self.objective)
        elif start.shape | self._form(task) == start.shape:
            goal, lists = Goal.model_validate(start.shape["goal"]), start.shape["lists"]
            if new := {name for name, weight in self.weights.items() if weight} - {CLICK, *goal.outcomes}:
                raise NextwatchError(
                    f"ranker.weights.{min(new)}: the earlier ranker did not learn it. Train from nothing."
                )
            numbers.flagged = torch.from_numpy(start.weights["architecture.fields.numbers.flagged"])
        else:
            raise NextwatchError("The earlier ranker has other features or another shape. Train from nothing.")
        architecture = self.build(Shape(task, numbers, lists, 1 + len(goal.outcomes)))
        network = RankingNetwork(architecture, goal, sample, position=self.position)
        if start:
            start.restore(network.weights(), task.vocabularies)
        return network

    def _form(self, task: RankingTask) -> dict[str, Any]:
        """What the weights depend on."""
        free = {
            "weights",
            "calibrate",
            "steadiness",
            "table_rate",
            *networks.NetworkSettings.model_fields.keys() - {"hidden"},
        }
        settings = self.model_dump(mode="json", exclude=free)
        return {"settings": settings, "inputs": task.inputs.model_dump(), "seconds": task.predicts_seconds}


def _position_classes(rows: Labelled) -> np.ndarray:
    return np.searchsorted([*_POSITION_EDGES, np.inf], rows.positions)


def _steps(network: RankingNetwork, rows: Labelled, size: int, random: np.random.Generator) -> Iterator[Tensors]:
    """Shuffled batches without end. One buffer of rows is in memory at a time."""
    starts, buffers = np.arange(0, len(rows), _RUN_ROWS), -(-len(rows) // _BUFFER_ROWS)
    buffer: Tensors = {}
    while True:
        for runs in np.array_split(random.permutation(starts), buffers):
            places = (np.sort(runs)[:, None] + np.arange(_RUN_ROWS)).ravel()
            places = places[places < len(rows)]
            if buffers > 1 or not buffer:
                pieces = _pieces(network, rows[places] if buffers > 1 else rows)
                buffer = {name: torch.cat([piece[name] for piece in pieces]) for name in pieces[0]}
                del pieces
            order = torch.from_numpy(random.permutation(len(places))).to(network.shares.device)
            yield from (networks.rows_of(buffer, own) for own in order.tensor_split(max(len(order) // size, 1)))


def _pieces(network: RankingNetwork, rows: Labelled) -> list[Tensors]:
    return [network.examples(rows[start : start + _PIECE_ROWS]) for start in range(0, len(rows), _PIECE_ROWS)]
