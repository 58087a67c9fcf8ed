"""What is learned from the training window before any model: quantiles, embeddings and vocabularies."""

import hashlib
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from nextwatch.store import files
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.vocabulary import CHUNK, Texts, Vocabulary

MAX_KNOTS = 4096

_SCHEMA = pa.schema(
    [
        ("kind", pa.string()),
        ("name", pa.string()),
        ("terms", pa.large_list(pa.string())),
        ("numbers", pa.large_list(pa.float64())),
    ]
)


@dataclass(frozen=True)
class Distribution:
    """The empirical distribution of a feature. `shares[i]` of its values are below `knots[i]`."""

    knots: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    shares: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Distribution":
        """Exact up to MAX_KNOTS distinct values; past that, right to 1 / MAX_KNOTS."""
        ordered = np.sort(values[values == values].astype(np.float64))
        knots = np.unique(ordered)
        if len(knots) > MAX_KNOTS:
            knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, MAX_KNOTS + 1).astype(int)])
        return cls(knots, ordered.searchsorted(knots) / len(ordered))

    def share_below(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """The share of training values strictly below each value; missing for missing, or with no fit."""
        if not len(self.knots):
            return np.full(values.shape, np.nan)
        place = self.knots.searchsorted(values)
        share = np.where(place < len(self.knots), self.shares.take(place, mode="clip"), 1.0)
        return np.where(values == values, share, np.nan)


@dataclass(frozen=True)
class Embedding:
    """One float32 vector a term."""

    vocabulary: Vocabulary
    vectors: NDArray[np.float32]

    def lookup(self, keys: Texts) -> NDArray[np.float32]:
        """Missing for an unknown term."""
        codes = keys.codes_in(self.vocabulary)
        if not len(self.vectors):
            return np.full((len(codes), self.vectors.shape[1]), np.nan, np.float32)
        vectors: NDArray[np.float32] = self.vectors.take(codes, axis=0, mode="clip")
        vectors[codes < 0] = np.nan
        return vectors


@dataclass(frozen=True)
class Fit:
    """Never changed once published. The empty Fit stands for "no fit yet"."""

    distributions: dict[str, Distribution] = field(default_factory=dict)
    embeddings: dict[str, Embedding] = field(default_factory=dict)
    vocabularies: dict[str, Vocabulary] = field(default_factory=dict)

    def agrees_with(self, other: "Fit", table: str) -> bool:
        """Whether the distribution or embedding of this name gives the same values in both."""
        return all(map(np.array_equal, self._arrays(table), other._arrays(table)))

    def _arrays(self, table: str) -> tuple[Any, Any]:
        if embedding := self.embeddings.get(table):
            return embedding.vocabulary.terms(), embedding.vectors
        distribution = self.distributions.get(table, Distribution())
        return distribution.knots, distribution.shares

    def publish(self, folder: Path) -> str:
        """Store the fit, and return its `fit_version`: a hash of its content."""
        rows = [
            *(("distribution", n, [], np.append(d.knots, d.shares)) for n, d in self.distributions.items()),
            *(("embedding", n, e.vocabulary.terms(), e.vectors.ravel()) for n, e in self.embeddings.items()),
            *(("vocabulary", n, v.terms(), []) for n, v in self.vocabularies.items()),
        ]
        table = pa.Table.from_pylist([dict(zip(_SCHEMA.names, row, strict=True)) for row in rows], _SCHEMA)
        content = io.BytesIO()
        pq.write_table(table, content, compression="zstd")
        version = _version(content.getvalue())
        files.write(path_of(folder, version), content.getvalue())
        return version

    @classmethod
    def load(cls, folder: Path, version: str) -> "Fit":
        path = path_of(folder, version)
        if not version.isalnum() or not path.is_file():
            raise NextwatchError(f"There is no fit_version '{version}'. Leave it out to use the live model's.")
        content = path.read_bytes()
        if _version(content) != version:
            raise NextwatchError(f"{path} is damaged. Restore it from a backup, or train again.")
        fit = cls()
        for row in zip(*pq.ParquetFile(pa.BufferReader(content)).read().columns, strict=True):
            kind, name, numbers = row[0].as_py(), row[1].as_py(), row[3].values.to_numpy()
            pieces = pa.table([row[2].values], ["term"]).to_batches(CHUNK)
            terms = Vocabulary(term for piece in pieces for term in piece[0].to_pylist())
            if kind == "distribution":
                fit.distributions[name] = Distribution(*np.split(numbers, 2))
            elif kind == "embedding":
                # With no terms its width is lost, and a plan treats it as it does an absent one.
                if len(terms):
                    fit.embeddings[name] = Embedding(terms, numbers.astype(np.float32).reshape(len(terms), -1))
            else:
                fit.vocabularies[name] = terms
        return fit


def path_of(folder: Path, version: str) -> Path:
    return folder / f"{version}.parquet"


def _version(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
