"""From a model's hundreds of dimensions to a feature's few. It is fitted once, so that all its vectors compare."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from nextwatch.store import files
from nextwatch.training.embedding.encoders import Vectors

_SAME_MODEL = 0.9999


@dataclass(frozen=True)
class Projection:
    """`directions` has the shape (the model's dimensions, the feature's)."""

    model: str
    fingerprint: Vectors
    directions: Vectors

    @classmethod
    def fit(cls, model: str, fingerprint: Vectors, vectors: Vectors, size: int) -> Self:
        """The directions that best keep the vectors' inner products. With too few vectors, the rest are random."""
        noise = 1e-4 * np.random.default_rng(0).standard_normal((size, vectors.shape[1]))
        directions = np.linalg.eigh(vectors.T @ vectors + noise.T @ noise)[1][:, ::-1][:, :size]
        return cls(model, fingerprint, np.pad(directions, [(0, 0), (0, size - directions.shape[1])]).astype(np.float32))

    def is_of(self, fingerprint: Vectors) -> bool:
        return fingerprint.shape == self.fingerprint.shape and bool(fingerprint @ self.fingerprint > _SAME_MODEL)

    def save(self, path: Path) -> None:
        with files.atomic(path) as draft, draft.open("wb") as file:
            np.savez(file, **asdict(self))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        if not path.exists():
            return None
        with np.load(path, allow_pickle=False) as saved:
            return cls(str(saved["model"]), saved["fingerprint"], saved["directions"])
