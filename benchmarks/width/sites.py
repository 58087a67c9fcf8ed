"""The shapes of data, and the folder that holds one shape at one size: its files, workspace and figures."""

import json
import shutil
import sys
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.harness import processes
from benchmarks.scale import workload

ROUNDS, SCORED_ROWS = 2, 10_000
AGGREGATIONS = ("Count", "Sum", "Mean", "Min", "Max")
KEYS = {"user": "user", "video": "video", "channel": "channel", "pair": "[user, channel]"}

_PLAIN = workload.Shape(events_a_video=20, huge_video=0, huge_user=0)
SHAPES = {
    "plain": _PLAIN,
    "huge-user": replace(_PLAIN, huge_user=0.5),
    "huge-video": replace(_PLAIN, huge_video=0.5),
    "long-ids": replace(_PLAIN, prefix="https://videos.example/".ljust(200, "x")),
    "many-features": replace(_PLAIN, measures=tuple(f"m{number}" for number in range(5))),
}


@dataclass(frozen=True)
class Site:
    folder: Path

    @classmethod
    def of(cls, root: Path, events: int, shape: str) -> "Site":
        return cls(root / str(events) / shape)

    @cached_property
    def shape(self) -> workload.Shape:
        return SHAPES[self.folder.name]

    @property
    def events(self) -> int:
        return int(self.folder.parent.name)

    def user(self, number: int = 0) -> str:
        """The first is the huge one, where there is one. So is the first video."""
        return f"{self.shape.prefix}u{number}"

    def video(self, number: int = 0) -> str:
        return f"{self.shape.prefix}v{number}"

    def candidates(self) -> list[str]:
        return [self.video(number) for number in range(500)]

    def watches(self, count: int) -> list[dict]:
        """New events, of the first hundred users and videos."""
        now = time.time_ns() // 1000
        pairs = ((self.user(row % 100), self.video(row // 10 % 100)) for row in range(count))
        outcome = {"clicked": True, "watch_seconds": 30.0} | dict.fromkeys(self.shape.measures, 0.5)
        return [{"user_id": user, "video_id": video, "timestamp": now} | outcome for user, video in pairs]

    def write(self) -> None:
        """The log ends at the last midnight, so that windows are as full as on a live site."""
        shutil.rmtree(self.folder, ignore_errors=True)
        today = time.time_ns() // 1000 // workload.DAY
        workload.write(self.folder, self.events, self.shape, (today - workload.DAYS) * workload.DAY)
        rows = pq.read_table(self.folder / "events", columns=["user_id", "video_id", "timestamp", "surface"])
        pq.write_table(rows.slice(len(rows) - SCORED_ROWS), self.folder / "rows.parquet")
        self._write_titles()
        self._make_workspace()

    def _write_titles(self) -> None:
        videos = pq.read_table(self.folder / "videos.parquet", columns=["video_id"])
        titles = [f"How to cook dish number {number} at home" for number in range(len(videos))]
        pq.write_table(videos.append_column("title", [titles]), self.folder / "titles.parquet")

    def _make_workspace(self) -> None:
        """With training's rounds capped. The ranker gets every aggregation of every measure by every key."""
        if not (blank := self.folder.parents[1] / "blank").exists():
            processes.nextwatch("init", blank)
        shutil.copytree(blank, self.folder / "site")
        caps = "".join(f"[train.{stage}]\nmax_rounds = {ROUNDS}\n" for stage in ("retriever", "ranker"))
        (self.folder / "site" / "nextwatch.toml").write_text(caps)
        if self.shape.measures:
            views = [f"from nextwatch.store.declare import {', '.join(AGGREGATIONS)}", *map(self._view, KEYS)]
            added = "".join(f"by_{key}, " for key in KEYS)
            path = self.folder / "site" / "feature_repo" / "features.py"
            before, after = path.read_text().split("ranking = FeatureService(")
            after = after.replace("features=[", f"features=[{added}", 1)
            path.write_text("\n".join([before, *views, f"ranking = FeatureService({after}"]))

    def _view(self, key: str) -> str:
        features = (
            f'{key}_{kind.lower()}_{measure}={kind}("{measure}", window=WEEK)'
            for kind in AGGREGATIONS
            for measure in self.shape.measures
        )
        return f'by_{key} = view("by_{key}", events, by={KEYS[key]}, {", ".join(features)})'

    def figures(self) -> dict[str, dict[str, float]]:
        """By work. A work that was measured again has its last figures."""
        path = self.folder / "figures.jsonl"
        return dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    def record(self, work: str, cpu: float, peak: int) -> None:
        with (self.folder / "figures.jsonl").open("a") as file:
            print(json.dumps([work, {"cpu": cpu, "peak": peak}]), file=file)
        print(f"{self.events:,} {self.folder.name} {work}: {cpu:.3g} s, {peak / 1e6:.0f} MB", file=sys.stderr)
