"""A workspace on a synthetic site, imported and trained by the real commands.

python benchmarks/serving/workload.py --scratch DIR [--videos N] [--retrain]

The features and the models are the shipped ones, but that training is cut short: see CAPS. Each stage is kept in
DIR/N-videos for the next run. There, data/live.parquet has further events, with no times, to send while serving.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import resources
from pathlib import Path

import pandas as pd
from synthetic import Site

VIDEOS = 1_000_000
LIVE_EVENTS = 400_000
# Past this, half of the events have left the features' shortest window.
DATA_LIFE_SECONDS = 12 * 3600
CAPS = {"retriever.round_watches": 300_000, "retriever.max_rounds": 3, "ranker.max_rounds": 2}


class Workload:
    def __init__(self, scratch: Path, videos: int = VIDEOS) -> None:
        self.videos, self.events, self.users = videos, max(3 * videos, 300_000), max(videos // 16, 12_000)
        self.root = scratch.resolve() / f"{videos}-videos"
        self.data, self.workspace = self.root / "data", self.root / "workspace"

    def build(self, retrain: bool = False) -> Path:
        """The workspace, with a live model. Serve from a copy, so that it stays as it is."""
        self.stage("data", self._write, time.time() - DATA_LIFE_SECONDS)
        self.stage("imported", self._import, self.done_at("data"))
        self.stage("trained", self._train, time.time() if retrain else self.done_at("imported"))
        return self.workspace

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
            print(f"[{time.monotonic() - start:3.0f} s] {self.videos:,} videos: {name}", file=sys.stderr)

    def _write(self) -> None:
        site, now = Site(self.videos, self.users), pd.Timestamp.now("UTC").floor("s")
        self.data.mkdir(parents=True, exist_ok=True)
        site.videos(now).to_parquet(self.data / "videos.parquet")
        site.users().to_parquet(self.data / "users.parquet")
        site.history(self.events, now).to_parquet(self.data / "events.parquet")
        site.impressions(LIVE_EVENTS).to_parquet(self.data / "live.parquet")

    def _import(self) -> None:
        shutil.rmtree(self.workspace, ignore_errors=True)
        _nextwatch("init", self.workspace)
        for table in ("videos", "users", "events"):
            _nextwatch("-C", self.workspace, "import", table, self.data / f"{table}.parquet")

    def _train(self) -> None:
        shutil.copy(resources.files("nextwatch.feature_repo") / "features.py", self.workspace / "feature_repo")
        _nextwatch("-C", self.workspace, "train", "--promote", *(f"--set={key}={cap}" for key, cap in CAPS.items()))


def _nextwatch(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "nextwatch.cli", *map(str, arguments)], stdout=sys.stderr, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scratch", type=Path, required=True, metavar="DIR")
    parser.add_argument("--videos", type=int, default=VIDEOS, metavar="N")
    parser.add_argument("--retrain", action="store_true", help="train another model and make it live")
    options = parser.parse_args()
    print(Workload(options.scratch, options.videos).build(options.retrain))


if __name__ == "__main__":
    main()
