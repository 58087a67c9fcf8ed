"""A workspace on a synthetic site, imported and trained by the real commands.

The features and the models are the shipped ones, but that training is cut short: see CAPS. Each stage is kept in
SCRATCH/N-videos until its STAGE.done is deleted. data/live.parquet has further events, to send while serving.
"""

import shutil
import time
from collections.abc import Callable
from importlib import resources
from pathlib import Path

import pandas as pd

from benchmarks.harness import report
from benchmarks.harness.processes import nextwatch
from benchmarks.serving.synthetic import Site

LIVE_EVENTS = 400_000
# Past this, half of the events have left the features' shortest window.
DATA_LIFE_SECONDS = 12 * 3600
CAPS = {"retriever.round_watches": 300_000, "retriever.max_rounds": 3, "ranker.max_rounds": 2}


class Workload:
    def __init__(self, scratch: Path, videos: int) -> None:
        self.videos, self.events, self.users = videos, max(3 * videos, 300_000), max(videos // 16, 12_000)
        self.root = scratch / f"{videos}-videos"
        self.data, self.workspace = self.root / "data", self.root / "workspace"

    def build(self) -> None:
        """The workspace gets a live model. Serve from a copy, so that it stays as it is."""
        self.stage("data", self._write, time.time() - DATA_LIFE_SECONDS)
        self.stage("imported", self._import, self.done_at("data"))
        self.stage("trained", self._train, self.done_at("imported"))

    def done_at(self, stage: str) -> float:
        done = self.root / f"{stage}.done"
        return done.stat().st_mtime if done.exists() else 0

    def stage(self, name: str, work: Callable[[], object], since: float) -> None:
        """Do the work, unless it has been done since that time."""
        if self.done_at(name) < since:
            done = self.root / f"{name}.done"
            done.unlink(missing_ok=True)
            start = time.monotonic()
            work()
            done.touch()
            report.progress(start, f"{self.videos:,} videos: {name}", {})

    def _write(self) -> None:
        site, now = Site(self.videos, self.users), pd.Timestamp.now("UTC").floor("s")
        self.data.mkdir(parents=True, exist_ok=True)
        site.videos(now).to_parquet(self.data / "videos.parquet")
        site.users().to_parquet(self.data / "users.parquet")
        site.history(self.events, now).to_parquet(self.data / "events.parquet")
        site.impressions(LIVE_EVENTS).to_parquet(self.data / "live.parquet")

    def _import(self) -> None:
        shutil.rmtree(self.workspace, ignore_errors=True)
        nextwatch("init", self.workspace)
        for table in ("videos", "users", "events"):
            nextwatch("-C", self.workspace, "import", table, self.data / f"{table}.parquet")

    def _train(self) -> None:
        shutil.copy(resources.files("nextwatch.feature_repo") / "features.py", self.workspace / "feature_repo")
        nextwatch("-C", self.workspace, "train", "--promote", *(f"--set={key}={cap}" for key, cap in CAPS.items()))
