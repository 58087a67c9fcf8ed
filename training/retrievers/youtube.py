"""The candidate network of Covington, Adams and Sargin (2016): the next watch as a classification."""

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from nextwatch.training.retrievers.base import RetrievalTask
from nextwatch.training.retrievers.examples import Proposal, Step
from nextwatch.training.retrievers.losses import sampled_softmax_loss
from nextwatch.training.retrievers.neural import NeuralRetriever, Objective
from nextwatch.training.retrievers.towers import Towers


class YouTubeRetriever(NeuralRetriever):
    negatives: PositiveInt = 384

    def _objective(self, network: Towers, task: RetrievalTask, random: np.random.Generator) -> Objective:
        return _SampledSoftmax(self, network, task, random)


class _SampledSoftmax(Objective):
    def __init__(self, model: YouTubeRetriever, network: Towers, task: RetrievalTask, random: np.random.Generator):
        self._model, self._network, self._task, self._random = model, network, task, random
        self._proposal = Proposal(task)

    def loss(self, step: Step) -> Tensor:
        place = self._network.place
        drawn, chances = self._proposal.draw(self._model.negatives, self._random)
        positive = self._network.paired_scores(step.users, step.times, place(step.labels).long())
        sampled = self._network.scores(step.users, step.times, place(drawn))
        left_out = step.has_watched(self._task.watched, drawn) | (step.labels[:, None] == drawn)
        chances = chances if self._model.logq else torch.ones_like(chances)
        return sampled_softmax_loss(positive, sampled, place(chances), place(left_out))
