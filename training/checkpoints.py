"""A network's state, from which training goes on with a catalogue that may have grown."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import files
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.inputs import FIRST_TERM

if TYPE_CHECKING:
    from torch import Tensor

Arrays = dict[str, NDArray[Any]]

_HEAD = "head"


@dataclass(frozen=True)
class Checkpoint:
    """`shape` is the settings that the weights depend on, and `last_watch` the time of the newest one learned.

    `weights` are the network's, by name. A table's name ends in that of its vocabulary, then `.weight`.
    `segments` has those of each of a ranker's segments, by its value. They have the same shape and vocabularies.
    `exported` has them as the served segments do, if they have learned more since.
    """

    shape: dict[str, Any]
    last_watch: int
    vocabularies: dict[str, Vocabulary]
    weights: Arrays
    frequencies: Arrays
    segments: dict[str, Arrays] = field(default_factory=dict)
    exported: dict[str, Arrays] = field(default_factory=dict)

    def of_segment(self, value: str, *, as_served: bool = False) -> Self:
        weights = (as_served and self.exported.get(value)) or self.segments[value]
        return replace(self, weights=weights, segments={}, exported={})

    def restore(self, weights: Mapping[str, "Tensor"], vocabularies: dict[str, Vocabulary]) -> None:
        """Each term keeps its row, wherever that now is. New terms and new features stay as they were made."""
        for name, tensor in weights.items():
            if name not in self.weights:
                continue
            weight, saved, table = tensor.numpy(), self.weights[name], name.removesuffix(".weight").rpartition(".")[2]
            if table in vocabularies:
                old = self.vocabularies[table]
                now = old.translate(np.arange(len(old), dtype=np.int32), vocabularies[table])
                weight[:FIRST_TERM] = saved[:FIRST_TERM]
                weight[FIRST_TERM + now[now >= 0]] = saved[FIRST_TERM:][now >= 0]
            elif saved.shape == weight.shape:
                weight[...] = saved

    def save(self, path: Path) -> None:
        terms = {name: vocabulary.terms() for name, vocabulary in self.vocabularies.items()}
        head = json.dumps([self.shape, self.last_watch, terms, *self.segments]).encode()
        parts = {"weights": self.weights, "frequencies": self.frequencies}
        for number, (value, weights) in enumerate(self.segments.items()):
            parts |= {f"segment{number}": weights, f"exported{number}": self.exported.get(value, {})}
        arrays: dict[str, Any] = {_HEAD: np.frombuffer(head, np.uint8)}
        arrays |= {f"{part}:{name}": array for part, own in parts.items() for name, array in own.items()}
        with files.atomic(path) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        parts: dict[str, Arrays] = defaultdict(dict)
        try:
            with np.load(path, allow_pickle=False) as file:
                shape, last_watch, terms, *values = json.loads(file[_HEAD].tobytes())
                for key in file:
                    part, _, name = key.partition(":")
                    parts[part][name] = file[key]
        except (OSError, ValueError, EOFError, BadZipFile) as error:
            raise NextwatchError(
                f"{path} is missing or damaged. Only the retrievers youtube and two_tower leave a checkpoint, "
                "and earlier releases left none. Train without `resume`."
            ) from error
        vocabularies = {name: Vocabulary(known) for name, known in terms.items()}
        segments, exported = (
            {value: parts[f"{kind}{number}"] for number, value in enumerate(values)} for kind in ("segment", "exported")
        )
        return cls(shape, last_watch, vocabularies, parts["weights"], parts["frequencies"], segments, exported)
