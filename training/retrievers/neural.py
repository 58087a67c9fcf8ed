"""What the two retrieval networks share: their settings, and the course of a training run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import count, islice, pairwise, starmap
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from nextwatch.store.clock import DAY
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.fit import Embedding
from nextwatch.store.features.folds import run_starts
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.bundle import RETRIEVABLE
from nextwatch.store.models.inputs import NUMBERS, Batch
from nextwatch.training import networks
from nextwatch.training.checkpoints import Arrays, Checkpoint
from nextwatch.training.encoders import EncoderSettings
from nextwatch.training.fitting import fit_vocabularies
from nextwatch.training.retrievers.base import RetrievalTask, RetrieverModel, Trained, user_shares
from nextwatch.training.retrievers.examples import AGE, Examples, Step, Validation
from nextwatch.training.retrievers.pretraining import Pretraining, pretrain
from nextwatch.training.retrievers.towers import Freshness, Towers, UserTower, VideoTower
from nextwatch.training.samples import SECONDS, WEIGHT, Samples

_LEAST_OCCURRENCES, _MOST_TERMS = 5, 200_000
_LEAST_STEPS = 10
# A log with this many watches, and this many for each watched video, can fill a larger network, and gains for longer.
_RICH_WATCHES, _RICH_WATCHES_A_VIDEO = 400_000, 50


class Objective(ABC):
    @abstractmethod
    def loss(self, step: Step) -> Tensor:
        """One value for each label."""

    def state(self) -> Arrays:
        return {}


class NeuralRetriever(RetrieverModel, networks.NetworkSettings):
    encoder: EncoderSettings = EncoderSettings()
    # By default 64, or 96 on a rich log, which also has twice the patience.
    embedding: PositiveInt | None = None
    hidden: tuple[PositiveInt, ...] = (128, 64, 64)
    dropout: float = Field(0.3, ge=0, lt=1)
    # The share by which the weights shrink in a pass.
    decay: float = Field(0.07, ge=0, lt=1)
    learning_rate: PositiveFloat = 0.004
    # A round is a pass, or this many watches if that is less.
    round_watches: PositiveInt = 500_000
    patience: PositiveInt = 2
    logq: bool = True
    # A watch weighs its user's number of watches to the power of minus this: at 1, all users weigh the same.
    balance: NonNegativeFloat = 0
    reward: Literal["none", "seconds", "log_seconds"] = "none"
    pretrain: Pretraining = "co_watch"
    content: bool = True
    example_age: bool = False
    days_since_upload: bool = True

    @abstractmethod
    def _objective(self, network: Towers, task: RetrievalTask, random: np.random.Generator) -> Objective: ...

    def _temperature(self) -> float | None:
        """None for plain inner products with a bias."""
        return None

    def train(self, task: RetrievalTask) -> Trained:
        torch.manual_seed(task.seed)
        watches, shape = self._weighed(task), self._shape(task)
        vocabularies = _vocabularies(task)
        batch = task.inputs.encode(watches.columns, len(watches), vocabularies)
        network = self._network(task, shape, vocabularies, batch)
        tables = vocabularies | (task.content.vocabularies if task.content else {})
        if task.start:
            task.start.restore(network.state_dict(), tables)
        else:
            pretrain(self.pretrain, network, task, batch, shape["embedding"])

        with networks.placed(network):
            passes, state = self._learn(network, task, watches, batch, vocabularies)
        vectors, model = network.export(len(task.videos), networks.tensors(batch))
        weights = {name: weight.numpy() for name, weight in network.state_dict().items()}
        return Trained(
            self._retriever(watches, Embedding(task.videos, vectors), task.inputs, model, vocabularies),
            passes,
            Checkpoint(shape, int(watches.times[-1]), tables, weights, state),
        )

    def _learn(
        self, network: Towers, task: RetrievalTask, watches: Samples, batch: Batch, vocabularies: dict[str, Vocabulary]
    ) -> tuple[float, Arrays]:
        """Returns the passes that were kept, and the objective's state."""
        random = np.random.default_rng(task.seed)
        # Small logs get small batches, and so enough steps.
        size = min(self.batch_size, max(len(watches) // 50, 64))
        objective, a_pass = self._objective(network, task, random), math.ceil(len(watches) / size)

        a_round: int | None = max(min(a_pass, self.round_watches // size), _LEAST_STEPS)
        if task.passes:
            a_round = None if task.by_day else math.ceil(task.passes * a_pass)
        steps = _steps(network, task, watches, batch, size, random)
        validation = Validation(network, task, vocabularies) if len(task.validation) else None
        rounds = networks.optimise(
            network,
            self.model_copy(update={"patience": self.patience * (1 + _is_rich(task))}),
            lambda: (objective.loss(step) @ step.weights / size for step in islice(steps, a_round)),
            validation or None,
            1 if task.passes else self.max_rounds,
            # A day's few watches could not make up for what the other videos lost.
            decay=0 if task.by_day else self.decay / a_pass,
            memory=0.98,
            averaged_steps=max(min(a_pass // 2, 500), 1),
        )
        return task.passes or rounds * (a_round or a_pass) / a_pass, objective.state()

    def _weighed(self, task: RetrievalTask) -> Samples:
        watches, weights = task.watches, user_shares(task.watches) ** self.balance
        seconds = watches.numbers(SECONDS).astype(float)
        if self.reward != "none" and (seconds > 0).any():
            rewards = np.log1p(seconds) if self.reward == "log_seconds" else seconds
            weights = weights * np.nan_to_num(rewards, nan=np.nanmean(rewards))
        ages = (watches.times[-1] - watches.times) / max(np.ptp(watches.times), 1)
        return watches | {WEIGHT: weights / weights.mean(), AGE: ages * (self.example_age and not task.by_day)}

    def _shape(self, task: RetrievalTask) -> dict[str, Any]:
        """The settings that the weights depend on. Those left open follow the checkpoint, or else the data."""
        is_rich = _is_rich(task)
        usual = task.start.shape if task.start else {"embedding": 96 if is_rich else 64, "layers": 1 + is_rich}
        shape: dict[str, Any] = {"name": self.name, "hidden": list(self.hidden), "kind": self.encoder.kind}
        shape |= {"embedding": self.embedding or usual["embedding"], "layers": self.encoder.layers or usual["layers"]}
        if task.start and shape != task.start.shape:
            raise NextwatchError(
                f"The checkpoint is of another network: {task.start.shape}. Keep to that, or train without `resume`."
            )
        return shape

    def _network(
        self, task: RetrievalTask, shape: dict[str, Any], known: dict[str, Vocabulary], batch: Batch
    ) -> Towers:
        width, temperature = shape["embedding"], self._temperature()
        encoder, numbers = self.encoder.model_copy(update={"layers": shape["layers"]}), torch.from_numpy(batch[NUMBERS])
        users = UserTower(task.inputs, known, numbers, encoder, (*self.hidden, width), self.dropout, temperature)
        biases = 0.7 * torch.from_numpy(np.bincount(task.labels, minlength=len(task.videos))).log1p()
        content = task.content if self.content else None
        videos = VideoTower(len(task.videos), width, content, None if temperature else biases)
        uploaded = task.uploaded if self.days_since_upload else None
        return Towers(users, videos, None if uploaded is None else Freshness(uploaded, int(task.watches.times[-1])))


def _steps(
    network: Towers, task: RetrievalTask, watches: Samples, batch: Batch, size: int, random: np.random.Generator
) -> Iterator[Step]:
    """Pass after pass without end or, `by_day`, the task's passes over each day in turn."""
    starts = np.flatnonzero(run_starts(watches.times // DAY)).tolist() if task.by_day else [0]
    for rows in starmap(slice, pairwise([*starts, len(watches)])):
        examples = Examples(network, {name: array[rows] for name, array in batch.items()}, watches[rows], task.videos)
        for _ in range(math.ceil(task.passes or 1)) if task.by_day else count():
            yield from examples.steps(size, random)


def _is_rich(task: RetrievalTask) -> bool:
    return len(task.labels) >= max(_RICH_WATCHES, _RICH_WATCHES_A_VIDEO * len(np.unique(task.labels)))


def _vocabularies(task: RetrievalTask) -> dict[str, Vocabulary]:
    """Those of a checkpoint only grow."""
    fitted = fit_vocabularies(task.inputs, task.watches, _LEAST_OCCURRENCES, _MOST_TERMS, {RETRIEVABLE: task.videos})
    earlier = task.start.vocabularies if task.start else {}
    grown = (name for name in fitted if name in earlier and name != RETRIEVABLE)
    return fitted | {name: Vocabulary([*earlier[name].terms(), *fitted[name].terms()][:_MOST_TERMS]) for name in grown}
