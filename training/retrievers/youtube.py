"""The candidate network of Covington, Adams and Sargin (2016): the next watch as a classification."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from nextwatch.store.models.bundle import RETRIEVABLE
from nextwatch.store.models.inputs import FIRST_TERM
from nextwatch.store.models.stages import Retriever
from nextwatch.training import networks
from nextwatch.training.fitting import fit_vocabularies
from nextwatch.training.layers import Fields, Tensors, mean_embedding, tower
from nextwatch.training.retrievers.base import RetrievalTask, RetrieverModel

_LEAST_OCCURRENCES, _MOST_TERMS = 5, 200_000
_LEAST_STEPS = 20
_RECENT_WATCHES, _POOLED_LENGTH = 5, 3
_VALIDATION_ROWS, _VALIDATION_SCORES = 4000, 20_000_000


class CandidateNetwork(nn.Module):
    """A video has one embedding, which the history reads and the softmax scores.

    Beyond the paper, the history's mean and that of its last few watches are added to the tower's
    output. "More of the same" then needs no learning, which matters on small logs.
    """

    def __init__(self, fields: Fields, hidden: tuple[int, ...], dropout: float, prior: Tensor) -> None:
        super().__init__()
        self.fields = fields
        self.histories = [name for name, vocabulary in fields.texts.items() if vocabulary == RETRIEVABLE]
        self.videos = fields.table(RETRIEVABLE)
        self.dropout = nn.Dropout(dropout)
        self.tower = tower(fields.width + 1, hidden, self.videos.embedding_dim)
        self.bias = nn.Embedding.from_pretrained(prior.log()[:, None], freeze=False, sparse=self.videos.sparse)

    def forward(self, batch: Tensors, example_age: Tensor | None = None) -> Tensor:
        """User vectors, with a last dimension of 1 for the videos' biases. Example age is 0 when serving."""
        pooled = {name: _rescaled(vectors) for name, vectors in self.fields.pooled(batch).items()}
        joined = self.dropout(self.fields.join(batch, list(pooled.values())))
        ones = joined.new_ones(joined.shape[0], 1)
        users = self.tower(torch.cat([joined, ones * 0 if example_age is None else example_age], dim=1))
        for name in self.histories:
            users = users + pooled[name] + _rescaled(mean_embedding(self.videos, batch[name][:, -_RECENT_WATCHES:]))
        return torch.cat([users, ones], dim=1)

    def video_vectors(self, videos: Tensor) -> Tensor:
        return torch.cat([self.videos(videos + FIRST_TERM), self.bias(videos)], dim=1)


def _rescaled(means: Tensor) -> Tensor:
    """A mean shrinks as its list grows. This gives all the same length, but for the zeros of an empty list."""
    return nn.functional.normalize(means, eps=1e-3) * _POOLED_LENGTH


def sampled_softmax_loss(positive: Tensor, sampled: Tensor, expected_draws: Tensor, is_label: Tensor) -> Tensor:
    """Logits of shape (rows,) and (rows, samples). A sampled video that is the row's label does not count.

    Dividing each sample by how often it is expected to be drawn estimates the whole catalogue's softmax.
    """
    corrected = (sampled - expected_draws.log()).masked_fill(is_label, -math.inf)
    return (torch.cat([positive[:, None], corrected], dim=1).logsumexp(dim=1) - positive).mean()


class YouTubeRetriever(RetrieverModel, networks.NetworkSettings):
    embedding: PositiveInt = 48
    negatives: PositiveInt = 256
    dropout: float = Field(0.3, ge=0, lt=1)
    patience: PositiveInt = 2
    logq: bool = True
    example_age: bool = True

    def train(self, task: RetrievalTask) -> tuple[Retriever, int]:
        torch.manual_seed(task.seed)
        watches, random = task.watches, np.random.default_rng(task.seed)
        vocabularies = fit_vocabularies(task.inputs, watches, _LEAST_OCCURRENCES, _MOST_TERMS)
        vocabularies[RETRIEVABLE] = task.videos
        encoded = task.inputs.encode(watches.columns, len(watches), vocabularies)
        batch, labels = networks.tensors(encoded), torch.from_numpy(task.labels).long()
        ages = (watches.times[-1] - watches.times) / max(np.ptp(watches.times), 1)
        age = torch.from_numpy(ages * self.example_age).float()[:, None]

        prior = 0.9 * np.bincount(task.labels, task.weights, len(task.videos)) + 0.1 / len(task.videos)
        fields = Fields(task.inputs, vocabularies, encoded, self.embedding)
        network = CandidateNetwork(fields, self.hidden, self.dropout, torch.from_numpy(prior).float())
        proposal = prior**0.75 / (prior**0.75).sum()
        draws = torch.from_numpy(proposal * self.negatives if self.logq else np.ones_like(proposal)).float()
        steps = max(len(watches) // self.batch_size, _LEAST_STEPS)

        def losses() -> Iterator[Tensor]:
            examples = random.choice(len(watches), (steps, self.batch_size), p=task.weights)
            negatives = random.choice(len(proposal), (steps, self.negatives), p=proposal)
            for rows, sampled in zip(torch.from_numpy(examples), torch.from_numpy(negatives), strict=True):
                users, watched = network(networks.rows_of(batch, rows), age[rows]), labels[rows]
                positive = (users * network.video_vectors(watched)).sum(dim=1)
                others = users @ network.video_vectors(sampled).T
                yield sampled_softmax_loss(positive, others, draws[sampled], watched[:, None] == sampled)

        every_video = torch.arange(len(task.videos))
        held_out = task.validation[task.validation.texts("video_id").codes_in(task.videos) >= 0]
        held_out = held_out.at_most(min(_VALIDATION_ROWS, _VALIDATION_SCORES // len(task.videos) + 1), task.seed)
        held_batch = networks.tensors(task.inputs.encode(held_out.columns, len(held_out), vocabularies))
        held_labels = torch.from_numpy(held_out.texts("video_id").codes_in(task.videos)).long()

        def validation_loss() -> float:
            logits = network(held_batch) @ network.video_vectors(every_video).T
            return float(nn.functional.cross_entropy(logits, held_labels))

        rounds = networks.optimise(
            network, self, losses, validation_loss if len(held_out) else None, task.rounds or self.max_rounds
        )
        vectors = network.video_vectors(every_video).detach().numpy()
        return self._retriever(task, vectors, task.inputs, networks.export(network, batch), vocabularies), rounds
