"""The two halves of a retrieval network. Each gives vectors whose last dimension is for the video's bias."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nextwatch.store.clock import DAY
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.bundle import RETRIEVABLE
from nextwatch.store.models.inputs import FIRST_TERM, NUMBERS, PADDING, Inputs
from nextwatch.training import networks
from nextwatch.training.content import Described
from nextwatch.training.encoders import EncoderSettings, HistoryEncoder
from nextwatch.training.layers import Summed, Tensors, embedding_table, tower

# From rows of the videos' table to their vectors, less the bias.
Embed = Callable[[Tensor], Tensor]

# Embeddings are small, to suit a softmax. This brings them to the size that the layers expect.
_GAIN = 4
_CHUNK_ROWS = 50_000


class VideoTower(nn.Module):
    """A video is its own embedding plus that of its content. The history and the softmax share it."""

    def __init__(self, videos: int, width: int, content: Described | None, biases: Tensor | None) -> None:
        """With no `biases` to start from, there are none, and vectors have length 1."""
        super().__init__()
        table = embedding_table(videos, width)
        self.ids = nn.ModuleDict({RETRIEVABLE: table})
        self.biases = self.content = None
        if biases is not None:
            column = torch.cat([torch.zeros(FIRST_TERM), biases])[:, None]
            self.biases = nn.ModuleDict({RETRIEVABLE: nn.Embedding.from_pretrained(column, False, sparse=table.sparse)})
        if content:
            described = networks.tensors(content.batch)
            self.content = Summed(content.inputs.texts, content.vocabularies, described[NUMBERS], width)
            self.described = nn.Module()
            for name, column in described.items():
                self.described.register_buffer(f"of_{name}", column, persistent=False)

    def embed(self, rows: Tensor) -> Tensor:
        vectors: Tensor = self.ids[RETRIEVABLE](rows)
        if self.content:
            every = {name.removeprefix("of_"): column for name, column in self.described.named_buffers()}
            described = networks.rows_of(every, (rows.flatten() - FIRST_TERM).clamp(min=0))
            vectors = vectors + self.content(described).view_as(vectors)
        return vectors * (rows >= FIRST_TERM)[..., None]

    def forward(self, videos: Tensor) -> Tensor:
        vectors = self.embed(videos + FIRST_TERM)
        if self.biases is None:
            return nn.functional.pad(nn.functional.normalize(vectors), (0, 1))
        return torch.cat([vectors, self.biases[RETRIEVABLE](videos + FIRST_TERM)], dim=1)


class Freshness(nn.Module):
    """What the days since its upload add to a video's score: a learned curve, and a step for "not yet"."""

    days: Tensor

    def __init__(self, uploaded: NDArray[np.datetime64], now: int) -> None:
        super().__init__()
        self.now = now
        days = (np.datetime64(now, "us") - uploaded) / np.timedelta64(1, "D")
        self.register_buffer("days", torch.from_numpy(days).float(), persistent=False)
        self.weights = nn.Parameter(torch.tensor([0, 0, -0.5]))

    def forward(self, videos: Tensor, times: NDArray[np.int64]) -> Tensor:
        """The arguments broadcast. A video with no upload time is as an old one."""
        days = self.days[videos].nan_to_num(1e4) - torch.from_numpy((self.now - times) / DAY).to(self.days)
        age, unpublished = days.clamp(min=0), (days < 0).float()
        day, week, early = _GAIN * self.weights
        return day / (1 + age) + week / (1 + age / 7) + early * unpublished


class UserTower(nn.Module):
    """The encoded history, plus what ReLU layers make of it and of the other features."""

    gap_columns: Tensor
    other_columns: Tensor

    def __init__(
        self,
        inputs: Inputs,
        vocabularies: Mapping[str, Vocabulary],
        numbers: Tensor,
        encoder: EncoderSettings,
        widths: tuple[int, ...],
        dropout: float,
        temperature: float | None,
    ) -> None:
        """`widths` are those of the hidden layers, then of the embeddings. With a `temperature`, scores are cosines."""
        super().__init__()
        *hidden, width = widths
        lists = [name for name, vocabulary in inputs.texts.items() if vocabulary == RETRIEVABLE]
        self.history = encoder.history if encoder.history in lists else None
        self.other_lists = [name for name in lists if name != self.history]
        names = [name for name, size in inputs.numbers.items() for _ in range(size)]
        is_gap = torch.tensor([name == encoder.gaps for name in names], dtype=torch.bool)
        self.register_buffer("gap_columns", (is_gap & encoder.read_gaps).nonzero()[:, 0], persistent=False)
        self.register_buffer("other_columns", (~is_gap).nonzero()[:, 0], persistent=False)
        texts = {name: vocabulary for name, vocabulary in inputs.texts.items() if name not in lists}
        self.context = Summed(texts, vocabularies, numbers[:, self.other_columns], width)
        self.example_age = nn.Parameter(torch.zeros(width))
        self.encoder = HistoryEncoder(encoder, width)
        self.dropout, self.temperature = dropout, temperature
        self.before, self.layers, self.after = nn.LayerNorm(width), tower(width, hidden, width), nn.LayerNorm(width)
        nn.init.constant_(self.after.weight, 0.5)

    def sequences(self, batch: Tensors) -> tuple[Tensor, Tensor | None]:
        """The history's items and, if there are any, the gaps before them."""
        numbers = batch[NUMBERS]
        if not self.history:
            return numbers.new_zeros((numbers.shape[0], 1), dtype=torch.int32), None
        items = batch[self.history]
        if not len(self.gap_columns):
            return items, None
        if len(self.gap_columns) < items.shape[1]:
            raise NextwatchError(
                f"{self.history} is longer than its list of time gaps. Give both the same n in feature_repo/, "
                "or train with `--set retriever.encoder.read_gaps=false`."
            )
        return items, numbers.index_select(1, self.gap_columns.to(numbers.device))[:, -items.shape[1] :]

    def encode(self, items: Tensor, gaps: Tensor | None, embed: Embed, *, every: bool = False) -> Tensor:
        vectors = embed(items)
        if self.training:
            # Three times as fast as torch's dropout.
            vectors = vectors * (torch.rand_like(vectors) >= self.dropout) / (1 - self.dropout)
        return self.encoder(vectors * _GAIN, items != PADDING, gaps, every=every)

    def finish(self, encoded: Tensor, batch: Tensors, embed: Embed, age: Tensor | None = None) -> Tensor:
        """The example's `age` is 0 when serving."""
        context = self.context(batch | {NUMBERS: batch[NUMBERS].index_select(1, self.other_columns)})
        for name in self.other_lists:
            context = context + embed(batch[name]).sum(1) / (batch[name] != PADDING).sum(1, keepdim=True).clamp(min=1)
        if age is not None:
            context = context + age[:, None] * self.example_age
        users = self.after(encoded + self.layers(self.before(encoded) + context * _GAIN))
        if self.temperature:
            users = nn.functional.normalize(users) / self.temperature
        return torch.cat([users, torch.ones_like(users[:, :1])], dim=1)

    def forward(self, batch: Tensors, embed: Embed) -> Tensor:
        return self.finish(self.encode(*self.sequences(batch), embed), batch, embed)


class Towers(nn.Module):
    def __init__(self, users: UserTower, videos: VideoTower, freshness: Freshness | None) -> None:
        super().__init__()
        self.users, self.videos, self.freshness = users, videos, freshness

    def forward(self, batch: Tensors) -> Tensor:
        return self.users(batch, self.videos.embed)

    def place(self, values: Tensor | NDArray[Any]) -> Tensor:
        """Where the network is, which may be a GPU. The samples stay in main memory."""
        return torch.as_tensor(values, device=self.videos.ids[RETRIEVABLE].get_parameter("weight").device)

    def place_all(self, batch: Tensors) -> Tensors:
        return {name: self.place(tensor) for name, tensor in batch.items()}

    def scores(self, users: Tensor, times: NDArray[np.int64], videos: Tensor) -> Tensor:
        """Shape (users, videos)."""
        scores = users @ self.videos(videos).T
        return scores + self.freshness(videos, times[:, None]) if self.freshness else scores

    def paired_scores(self, users: Tensor, times: NDArray[np.int64], videos: Tensor) -> Tensor:
        """Row by row."""
        scores = (users * self.videos(videos)).sum(dim=1)
        return scores + self.freshness(videos, times) if self.freshness else scores

    @torch.no_grad()
    def export(self, videos: int, example: Tensors) -> tuple[NDArray[np.float32], bytes]:
        """Every video's vector at the end of training, and the user tower as ONNX."""
        self.eval()
        vectors = torch.cat([self.videos(chunk) for chunk in torch.arange(videos).split(_CHUNK_ROWS)])
        if self.freshness:
            vectors[:, -1] += self.freshness(torch.arange(videos), np.array([self.freshness.now]))
        table = torch.cat([self.videos.embed(rows) for rows in torch.arange(FIRST_TERM + videos).split(_CHUNK_ROWS)])
        return vectors.numpy(), networks.export(_Served(self.users, table), example)


class _Served(nn.Module):
    """A request looks its videos up, and never runs their tower."""

    def __init__(self, users: UserTower, table: Tensor) -> None:
        super().__init__()
        self.users, self.table = users, nn.Embedding.from_pretrained(table)

    def forward(self, batch: Tensors) -> Tensor:
        return self.users(batch, self.table)
