"""The rows and the sizes that every side gets. It needs NumPy alone."""

import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import timing

MODELS = ("fm", "nfm", "deepfm", "dcn")
EMBEDDING, HIDDEN, CROSS_LAYERS, BATCH, RATE = 16, (128, 64, 32), 3, 512, 0.002
CANDIDATES, _REQUESTS, _WARM_UP = 500, 220, 20
# RAW is what nextwatch reads. READY is the same as its networks see it: standardised, with flags for what is missing.
RAW, READY, CLICKED, USER = "numbers", "ready", "clicked", "user"

Rows = dict[str, np.ndarray]

if os.environ.get("CPU_CLOCK"):
    # nextwatch times its own training, by this clock.
    time.perf_counter = time.process_time


@dataclass(frozen=True)
class Workload:
    """`texts` gives each text feature's vocabulary, and `sizes` the rows of each one's table. Row 0 is padding."""

    texts: dict[str, str]
    sizes: dict[str, int]
    # The text features and the columns of RAW that are the same for all of a request's candidates.
    shared_texts: list[str]
    shared_columns: list[int]
    parts: dict[str, Rows]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, rows in self.parts.items():
            np.savez(folder / f"{name}.npz", **rows)
        (folder / "workload.json").write_text(json.dumps(vars(self) | {"parts": list(self.parts)}))

    @classmethod
    def load(cls, folder: Path, numbers: str) -> "Workload":
        """With RAW or READY alone, so that no side holds the other's."""
        described = json.loads((folder / "workload.json").read_text())
        names = [*described["texts"], numbers, CLICKED, USER]
        files = {part: np.load(folder / f"{part}.npz") for part in described["parts"]}
        return cls(**described | {"parts": {part: {n: file[n] for n in names} for part, file in files.items()}})

    def requests(self) -> Iterator[Rows]:
        """One test row's user with other rows' videos. A shared text feature is one row."""
        test, random = self.parts["test"], np.random.default_rng(0)
        for _ in range(_REQUESTS):
            rows = take(test, random.choice(len(test[CLICKED]), CANDIDATES))
            numbers = rows[RAW if RAW in rows else READY]
            numbers[:, self.shared_columns] = numbers[0, self.shared_columns]
            yield rows | {name: rows[name][:1] for name in self.shared_texts}

    def latency(self, encode: Callable[[Rows], Any], score: Callable[[Any], Any]) -> float:
        """The median seconds of `score`, on requests that are encoded beforehand and never repeat."""
        timing.settle()
        return float(np.median(timing.each(score, map(encode, self.requests()))[_WARM_UP:]))


def take(rows: Rows, which: Any) -> Rows:
    return {name: column[which] for name, column in rows.items()}
