"""Preparing each side's stores in a scratch folder, and running one work on one of them in a new process."""

import shutil
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.feature_store import aggregates, workload
from benchmarks.harness import processes, timing, works

WRITING_WORKS = ("ingest", "freshness")
# Past this, events start to leave our window and not stock's totals.
DATA_LIFE_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Result:
    store: str
    figures: timing.Figures
    answers: pd.DataFrame | None


class Bench:
    """One size of data. What an earlier run prepared or materialized in the scratch folder is used again."""

    def __init__(self, scratch: Path, events: int, peer_python: Path, hot_share: float = 0.0) -> None:
        self.scratch, self.events, self.peer_python = scratch, events, peer_python
        self.root = scratch / f"{events}-events{'-hot' if hot_share else ''}"
        self._results: dict[tuple[str, str, str], Result] = {}
        ready = self.root / "ready"
        if not ready.exists() or time.time() - ready.stat().st_mtime > DATA_LIFE_SECONDS:
            shutil.rmtree(self.root, ignore_errors=True)
            workload.write(self.root / "data", events, hot_share)
            ready.touch()

    def larger(self) -> "Bench":
        """Ten times the events, with a tenth of them on one video."""
        return Bench(self.scratch, 10 * self.events, self.peer_python, hot_share=0.1)

    def measure(self, side: str, store: str, work: str, cap: float = np.inf) -> Result:
        if (side, store, work) not in self._results:
            if work == "materialize":
                folder = processes.copy(self.prepared(side), self.root / f"{side}-{store}")
            elif work in WRITING_WORKS:
                folder = processes.copy(self.materialized(side, store), self.root / "written")
            else:
                folder = self.prepared(side) if store == "offline" else self.materialized(side, store)
            self._results[side, store, work] = self._run(side, store, work, folder, cap)
        return self._results[side, store, work]

    def prepared(self, side: str) -> Path:
        folder = self.root / side
        if not (folder / "prepare.done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            if side == "stock":
                aggregates.write(self.root / "data")
            self._run(side, "offline", "prepare", folder)
        return folder

    def materialized(self, side: str, store: str) -> Path:
        folder = self.root / f"{side}-{store}"
        if not (folder / "materialize.done").exists():
            self.measure(side, store, "materialize")
        return folder

    def _run(self, side: str, store: str, work: str, folder: Path, cap: float = np.inf) -> Result:
        answers = folder / "answers.parquet"
        answers.unlink(missing_ok=True)
        command = [*processes.module(f"feature_store.{side}", self.peer_python if side == "stock" else None), work]
        with processes.redis(folder, save=work == "materialize") if store == "Redis" else nullcontext() as port:
            figures = works.measure(f"{side} {store} {work}", [*command, port] if port else command, folder, cap)
        (folder / f"{work}.done").touch()
        return Result(store, figures, pd.read_parquet(answers) if answers.exists() else None)
