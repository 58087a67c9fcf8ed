"""A network's state, from which training goes on with a catalogue that may have grown."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nextwatch.store import files
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.inputs import FIRST_TERM

Arrays = dict[str, NDArray[Any]]

_HEAD, _PARTS = "head", ("weights", "frequencies")


@dataclass(frozen=True)
class Checkpoint:
    """`shape` is the settings that the weights depend on, and `last_watch` the time of the newest one learned.

    `weights` are the network's, by name. A table's name ends in that of its vocabulary, then `.weight`.
    """

    shape: dict[str, Any]
    last_watch: int
    vocabularies: dict[str, Vocabulary]
    weights: Arrays
    frequencies: Arrays

    @torch.no_grad()
    def restore(self, weights: Mapping[str, Tensor], vocabularies: dict[str, Vocabulary]) -> None:
        """Each term keeps its row, wherever that now is. New terms and new features stay as they were made."""
        for name, weight in weights.items():
            if name not in self.weights:
                continue
            saved, table = torch.from_numpy(self.weights[name]), name.removesuffix(".weight").rpartition(".")[2]
            if table in vocabularies:
                old = self.vocabularies[table]
                now = torch.from_numpy(old.translate(np.arange(len(old), dtype=np.int32), vocabularies[table]))
                weight[:FIRST_TERM] = saved[:FIRST_TERM]
                weight[FIRST_TERM + now[now >= 0]] = saved[FIRST_TERM:][now >= 0]
            elif saved.shape == weight.shape:
                weight.copy_(saved)

    def save(self, path: Path) -> None:
        terms = {name: vocabulary.terms() for name, vocabulary in self.vocabularies.items()}
        head = json.dumps([self.shape, self.last_watch, terms]).encode()
        arrays: dict[str, Any] = {_HEAD: np.frombuffer(head, np.uint8)}
        arrays |= {f"{part}:{name}": array for part in _PARTS for name, array in getattr(self, part).items()}
        with files.atomic(path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path, allow_pickle=False) as file:
                shape, last_watch, terms = json.loads(file[_HEAD].tobytes())
                parts = [{n.partition(":")[2]: file[n] for n in file if n.startswith(f"{part}:")} for part in _PARTS]
        except (OSError, ValueError, EOFError, BadZipFile) as error:
            raise NextwatchError(
                f"{path} is missing or damaged. Only the retrievers youtube and two_tower leave a checkpoint, "
                "and earlier releases left none. Train without `resume`."
            ) from error
        return cls(shape, last_watch, {name: Vocabulary(known) for name, known in terms.items()}, *parts)
