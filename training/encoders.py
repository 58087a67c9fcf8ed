"""Turning a history into a vector. Every encoder is causal, so one pass encodes all of a history's beginnings."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from nextwatch.store.settings import Settings

# The seconds between two watches, from a double tap to a month away. One more class stands for "unknown".
_GAP_EDGES = (0.5, 2, 5, 10, 20, 40, 80, 200, 600, 3600, 86_400, 7 * 86_400, 30 * 86_400)
_GAP_CLASSES = len(_GAP_EDGES) + 2
_HEADS = 2
_UNSEEN = -1e4


class EncoderSettings(Settings):
    kind: Literal["attention", "gru", "lstm", "mean"] = "attention"
    # By default 1, or 2 for a retriever on a rich log.
    layers: PositiveInt | None = None
    # The list of video ids to encode, and the seconds before each of its items. Either may be absent from a service.
    history: str = "watched_ids"
    gaps: str = "watch_gap_seconds"
    read_gaps: bool = True


class HistoryEncoder(nn.Module):
    """Histories are padded on the left, and the amount of padding changes nothing."""

    edges: Tensor

    def __init__(self, settings: EncoderSettings, width: int) -> None:
        super().__init__()
        kind, layers = settings.kind, settings.layers or 1
        self.register_buffer("edges", torch.tensor(_GAP_EDGES), persistent=False)
        self.gaps = nn.Embedding(_GAP_CLASSES, width) if kind != "mean" else None
        if self.gaps:
            nn.init.normal_(self.gaps.weight, std=0.08)
        # With no bias, a recurrent state stays at zero through the padding.
        cell = {"gru": nn.GRU, "lstm": nn.LSTM}.get(kind)
        self.recurrent = cell(width, width, layers, bias=False, batch_first=True) if cell else None
        depth = layers if kind == "attention" else 0
        self.blocks = nn.ModuleList(_Attention(width, is_top=layer == depth - 1) for layer in range(depth))

    def forward(self, items: Tensor, present: Tensor, seconds: Tensor | None = None, *, every: bool = False) -> Tensor:
        """From items of shape (rows, length, width) to (rows, width), which is zeros for an empty history.

        With `every`, the result after each item: shape (rows, length, width).
        """
        mask = present[:, :, None].float()
        if self.gaps is None:
            states = (items * mask).cumsum(1) / mask.cumsum(1).clamp(min=1)
        else:
            known = 0 if seconds is None else (seconds[:, :, None] > self.edges).sum(2) + (seconds >= 0)
            gaps = present.long() * known
            states = (items + self.gaps(gaps)) * mask
            if self.recurrent:
                states = states + self.recurrent(states)[0]
            for block in self.blocks:
                states = block(states, gaps, mask, every)
        return states * mask if every else states[:, -1] * mask[:, -1]


class _Attention(nn.Module):
    """Self-attention that forgets: each item, and the pause before it, lowers the attention to all earlier ones.

    That takes the place of position embeddings, as in Lin et al., "Forgetting Transformer" (2025).
    The top layer has no feed-forward part, since a tower follows it.
    """

    def __init__(self, width: int, *, is_top: bool) -> None:
        super().__init__()
        self.head_width = -(-width // _HEADS)
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value = (nn.Linear(width, _HEADS * self.head_width) for _ in range(3))
        self.output = nn.Linear(_HEADS * self.head_width, width)
        self.item_forgets, self.gap_forgets = nn.Linear(width, _HEADS), nn.Embedding(_GAP_CLASSES, _HEADS)
        nn.init.zeros_(self.item_forgets.weight)
        nn.init.zeros_(self.gap_forgets.weight)
        # One head starts with a memory of some fifty items, and the other of three.
        self.item_forgets.bias.data = torch.linspace(-4, -1, _HEADS)
        layers = nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        self.feed_forward = None if is_top else nn.Sequential(*layers)

    def forward(self, states: Tensor, gaps: Tensor, mask: Tensor, every: bool) -> Tensor:
        normed = self.norm(states)
        forgotten = (nn.functional.softplus(self.item_forgets(normed) + 3 * self.gap_forgets(gaps)) * mask).cumsum(1)
        bias = (forgotten + (1 - mask) * _UNSEEN).transpose(1, 2)[:, :, None]
        if every or self.feed_forward:
            place = torch.arange(states.shape[1], device=states.device)
            asking, bias = normed, bias + (place > place[:, None]) * _UNSEEN
        else:
            asking, states = normed[:, -1:], states[:, -1:]
        queries = self._heads(self.query(asking) * self.head_width**-0.5)
        weights = (queries @ self._heads(self.key(normed)).transpose(2, 3) + bias).softmax(3)
        states = states + self.output((weights @ self._heads(self.value(normed))).transpose(1, 2).flatten(2))
        return states + self.feed_forward(states) if self.feed_forward else states

    def _heads(self, vectors: Tensor) -> Tensor:
        return vectors.reshape(vectors.shape[0], -1, _HEADS, self.head_width).transpose(1, 2)
