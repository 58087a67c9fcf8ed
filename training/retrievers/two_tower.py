"""The two towers of Yi et al. (2019): cosines over a temperature, with the batch's other videos as negatives."""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from nextwatch.store.settings import Settings
from nextwatch.training.checkpoints import Arrays
from nextwatch.training.frequency import StreamingFrequency
from nextwatch.training.retrievers.base import RetrievalTask
from nextwatch.training.retrievers.examples import Step
from nextwatch.training.retrievers.losses import gramian_loss, in_batch_softmax_loss
from nextwatch.training.retrievers.neural import NeuralRetriever, Objective
from nextwatch.training.retrievers.towers import Towers


class FrequencySettings(Settings):
    hashes: PositiveInt = 4
    # In all. By default eight for each video.
    buckets: PositiveInt | None = None
    rate: float = Field(0.1, gt=0, le=1)


class TwoTowerRetriever(NeuralRetriever):
    temperature: PositiveFloat = 0.07
    reward: Literal["none", "seconds", "log_seconds"] = "log_seconds"
    # Videos drawn uniformly into each batch, so that those that nobody watches are negatives too.
    negatives: NonNegativeInt = 0
    frequency: FrequencySettings = FrequencySettings()
    loss: Literal["softmax", "gramian"] = "softmax"
    gramian_penalty: PositiveFloat = 4

    def _temperature(self) -> float:
        return self.temperature if self.loss == "softmax" else 1

    def _objective(self, network: Towers, task: RetrievalTask, random: np.random.Generator) -> Objective:
        if self.loss == "gramian":
            return _Gramian(network, self.gramian_penalty)
        return _InBatchSoftmax(self, network, task, random)


class _InBatchSoftmax(Objective):
    def __init__(self, model: TwoTowerRetriever, network: Towers, task: RetrievalTask, random: np.random.Generator):
        self._model, self._network, self._task, self._random = model, network, task, random
        videos, settings = len(task.videos), model.frequency
        # Unlike its code, a video's hash stays the same when the catalogue grows.
        self._hashes = task.videos.hashes(np.arange(videos, dtype=np.int32))
        buckets, usual_gap = settings.buckets or max(8 * videos, 2**16), max(videos / model.batch_size, 1)
        self._frequency = StreamingFrequency(buckets, settings.hashes, settings.rate, usual_gap)
        if task.start and task.start.frequencies:
            self._frequency.restore(task.start.frequencies)

    def loss(self, step: Step) -> Tensor:
        place = self._network.place
        drawn = self._random.integers(len(self._task.videos), size=self._model.negatives)
        videos = np.unique(np.append(step.all_labels, drawn).astype(np.intp))
        own = videos.searchsorted(step.labels)
        chances = self._frequency.update(self._hashes[videos]) ** self._model.logq
        # A window's other labels are in the batch because of this one, and not by the chance that is corrected for.
        of_window = np.zeros((len(step.window_users), len(videos)), bool)
        of_window[step.window, own] = True
        left_out = place(of_window[step.window] | step.has_watched(self._task.watched, videos))
        logits = self._network.scores(step.users, step.times, place(videos))
        return in_batch_softmax_loss(logits, place(own), place(chances).float(), left_out)

    def state(self) -> Arrays:
        return self._frequency.state()


class _Gramian(Objective):
    def __init__(self, network: Towers, penalty: float) -> None:
        self._network, self._penalty = network, penalty

    def loss(self, step: Step) -> Tensor:
        return gramian_loss(step.users, self._network.videos(self._network.place(step.labels)), self._penalty)
