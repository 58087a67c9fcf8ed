"""Vectors for videos that have no watches, by ridge regression from content to the vectors of those that have."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import linalg
from torch import Tensor, nn

from nextwatch.store.features.fit import Embedding
from nextwatch.store.models.inputs import FIRST_TERM, NUMBERS, PADDING
from nextwatch.store.models.stages import Content, Retriever, StageSpec
from nextwatch.training import networks
from nextwatch.training.content import Described
from nextwatch.training.layers import Numbers, Tensors

Floats = NDArray[np.float32]

# How many videos with a few watches it takes for a channel or a tag to count half.
_PENALTY = 3.0
_MOST_VIDEOS, _CHUNK_ROWS, _MOST_STEPS = 200_000, 8192, 50


def with_content(retriever: Retriever, described: Described | None, watches: NDArray[np.intp]) -> Retriever:
    """The retriever with a content stage, which gives their vectors to the videos whose count of `watches` is 0."""
    # With a bias alone, a retriever says nothing of what videos are like.
    if described is None or retriever.width == 1:
        return retriever
    batch, vectors = networks.tensors(described.batch), retriever.videos.vectors.copy()
    taught = np.argsort(-watches, kind="stable")[: min(np.count_nonzero(watches), _MOST_VIDEOS)]
    # A vector is surer the more watches it was learned from.
    weights = np.log1p(watches[taught]).astype(np.float32)
    network = _Linear(described, networks.rows_of(batch, torch.from_numpy(taught)), vectors[taught], weights)
    for rows in torch.from_numpy(np.flatnonzero(watches == 0)).split(_CHUNK_ROWS):
        vectors[rows.numpy()] = network(networks.rows_of(batch, rows)).numpy()
    spec = StageSpec(name="ridge", inputs=described.inputs)
    return replace(
        retriever,
        vocabularies=retriever.vocabularies | described.vocabularies,
        videos=Embedding(retriever.videos.vocabulary, vectors),
        content=Content(spec, networks.export(network, batch), described.vocabularies),
    )


class _Linear(nn.Module):
    """A constant, plus a map of the numbers, plus the mean of a table's rows for each text feature."""

    def __init__(self, described: Described, batch: Tensors, targets: Floats, weights: Floats) -> None:
        super().__init__()
        inputs, self.texts = described.inputs, list(described.inputs.texts)
        self.numbers = Numbers(batch[NUMBERS]) if inputs.numbers else None
        dense, scales = np.empty((len(targets), 0), np.float32), np.empty(0, np.float32)
        if self.numbers:
            # A vector of 64 numbers is held back as much as one number is.
            widths = np.array(list(inputs.numbers.values()))
            scales = np.repeat(widths**-0.5, widths).astype(np.float32)
            scales = np.append(scales, scales[self.numbers.flagged.numpy()])
            dense = self.numbers(batch[NUMBERS]).numpy() * scales
        sizes = [FIRST_TERM + len(described.vocabularies[vocabulary]) for vocabulary in inputs.texts.values()]
        shares = [_shares(batch[name].numpy(), size) for name, size in zip(self.texts, sizes, strict=True)]
        terms = sparse.hstack([sparse.csr_array((len(targets), 0), dtype=np.float32), *shares], "csr")

        constant, of_numbers, of_terms = _ridge(dense, terms, targets, weights)
        tables = [of_terms[stop - size : stop] for size, stop in zip(sizes, np.cumsum(sizes), strict=True)]
        self.weights = nn.ParameterList(map(torch.from_numpy, [constant, scales[:, None] * of_numbers, *tables]))
        self.requires_grad_(False)

    def forward(self, batch: Tensors) -> Tensor:
        constant, of_numbers, *tables = self.weights
        vectors: Tensor = constant.expand(batch[NUMBERS].shape[0], -1)
        if self.numbers:
            vectors = vectors + self.numbers(batch[NUMBERS]) @ of_numbers
        for name, table in zip(self.texts, tables, strict=True):
            counts = (batch[name] != PADDING).sum(dim=1, keepdim=True).clamp(min=1)
            vectors = vectors + nn.functional.embedding(batch[name], table).sum(dim=1) / counts
        return vectors


def _shares(items: NDArray[np.int32], size: int) -> Any:
    """The sparse matrix that takes the mean of each row's items."""
    present = items != PADDING
    rows = np.nonzero(present)[0]
    return sparse.csr_array((1 / present.sum(axis=1)[rows], (rows, items[present])), (len(items), size), np.float32)


def _ridge(dense: Floats, terms: Any, targets: Floats, weights: Floats) -> list[Floats]:
    """The constant, which is not penalised, and the coefficients of `dense` and of `terms`.

    There can be a term for each of a great many channels, so it is solved by conjugate gradients.
    """
    dense, width = np.hstack([np.ones((len(dense), 1), np.float32), dense]), targets.shape[1]
    penalties = np.full((dense.shape[1] + terms.shape[1], 1), _PENALTY, np.float32)
    penalties[0] = 0

    def back(errors: Floats) -> Floats:
        errors = weights[:, None] * errors
        return np.vstack([dense.T @ errors, terms.T @ errors])

    def normal(flat: Floats) -> NDArray[Any]:
        of_dense, of_terms = np.split(coefficients := flat.reshape(-1, width), [dense.shape[1]])
        return (back(dense @ of_dense + terms @ of_terms) + penalties * coefficients).ravel()

    diagonal = np.repeat(np.append(weights @ dense**2, weights @ terms.power(2)) + penalties[:, 0], width)
    system = linalg.LinearOperator((len(diagonal),) * 2, normal, dtype=np.float32)
    solution, _ = linalg.cg(
        system, back(targets).ravel(), rtol=1e-4, maxiter=_MOST_STEPS, M=sparse.diags_array(1 / diagonal)
    )
    return np.split(solution.reshape(-1, width).astype(np.float32), [1, dense.shape[1]])
