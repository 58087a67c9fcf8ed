"""nextwatch's side, which starts from the raw events, and the works that it does alone."""

import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.feature_store.side import DATA, Side, read, requests
from benchmarks.feature_store.workload import BATCH, EVENTS_A_SECOND, WRITES_A_SECOND
from benchmarks.harness import timing
from nextwatch.store import applying
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features import columns
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.ingest import import_files, import_rows
from nextwatch.store.workspace import Workspace

# Each steady write has one impression of this video, so its count tells how many writes a lookup shows.
MARKER = "marker"


class Scorer:
    """Reads features as `Recommender` does, with candidates as codes in one vocabulary of the catalogue."""

    def __init__(self):
        self.store = FeatureStore(Workspace())
        definitions = self.store.definitions()
        self.plan, self.fit = self.store.plan(definitions, definitions.service("ranking")), Fit()
        self.catalogue = Vocabulary([*read("videos").video_id, MARKER])

    def request(self, user, videos):
        return user, Texts(self.catalogue.encode(videos), self.catalogue)

    def __call__(self, request, when=request_time):
        user, videos = request
        rows = {"user_id": Texts.of([user]), "video_id": videos}
        return self.store.online.read(lambda snapshot: self.plan.run(rows | when(snapshot), snapshot, self.fit))

    def get_online(self, rows):
        at = {"event_timestamp": columns.from_values("event_timestamp", rows["event_timestamp"][:1], "time")}
        values = self(self.request(rows["user_id"][0], rows["video_id"]), lambda snapshot: at)
        return {name: columns.to_list(column, len(rows["video_id"])) for name, column in values.items()}


class Ours(Side):
    def __init__(self, redis_port=None):
        super().__init__(redis_port)
        if redis_port:
            Path("nextwatch.toml").write_text(f'[store]\nonline = "redis://127.0.0.1:{redis_port}"\n')

    def prepare(self):
        workspace = Workspace.create(".")
        shutil.copy(Path(__file__).with_name("ours_features.py"), workspace.feature_repo / "features.py")
        applying.apply(workspace)
        import_files(workspace, "videos", DATA / "videos.parquet")
        import_files(workspace, "events", DATA / "history.parquet")

    def open(self):
        # Imported here because the scorer runs without it.
        import feast

        return feast.FeatureStore("feature_repo")

    def online_rows(self, user, videos, at=None):
        rows = {"user_id": [user] * len(videos), "video_id": videos}
        return rows | {"event_timestamp": [at.to_pydatetime()] * len(videos)} if at else rows

    def batches(self):
        return partial(write, Workspace()), live_batches(BATCH)

    def materialize(self):
        if Workspace().online.head():
            raise RuntimeError("The online store was built before the clock started.")
        return super().materialize()

    def scorer(self):
        scorer = Scorer()
        figures = timing.latencies(scorer, [scorer.request(*request) for request in requests()])
        self.answer(get=scorer.get_online)
        return figures

    def large_history(self):
        joined, figures = self.join()
        shown = read("history", ["video_id"]).video_id.value_counts()
        # A video's impressions see 0, 1, 2 ... earlier ones.
        if joined.video_impressions.sum() != (shown * (shown - 1) // 2).sum():
            raise RuntimeError("The join miscounted the videos' impressions.")
        return figures

    def freshness(self):
        """From just before each write in another process to the end of the first lookup that shows it."""
        scorer, shown_at = Scorer(), []
        asked = cycle([scorer.request(user, [MARKER, *videos[1:]]) for user, videos in requests()])
        timing.settle()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            writer, was_done = pool.submit(write_steadily), False
            while not was_done:
                was_done = writer.done()
                shown = int(scorer(next(asked))["video_impressions"][0])
                shown_at += [time.monotonic()] * (shown - len(shown_at))
        began_at = writer.result()
        if len(shown_at) != len(began_at):
            raise RuntimeError(f"Lookups showed {len(shown_at)} of {len(began_at)} acknowledged writes.")
        # The first second is the warm-up.
        began_at, shown_at = np.array([began_at, shown_at])[:, WRITES_A_SECOND:]
        rate = EVENTS_A_SECOND / WRITES_A_SECOND / np.diff(began_at).mean()
        return timing.summary(shown_at - began_at) | {"rate": rate}


def live_batches(size):
    live = read("live")
    return [batch.reset_index(drop=True) for _, batch in live.groupby(live.index // size)]


def write(workspace: Workspace, batch: pd.DataFrame) -> None:
    report = import_rows(workspace, "events", batch, live=True)
    if report.accepted != len(batch):
        raise RuntimeError(f"A batch was not stored whole: {report}")


def write_steadily() -> list[float]:
    """When each write began, on a clock that processes share."""
    workspace, batches, began_at = Workspace(), live_batches(EVENTS_A_SECOND // WRITES_A_SECOND), []
    for batch in batches:
        batch.loc[0, "video_id"] = MARKER
    timing.settle()
    for batch in timing.paced(batches, WRITES_A_SECOND, timing.TIMED_SECONDS):
        began_at.append(time.monotonic())
        write(workspace, batch)
    return began_at


if __name__ == "__main__":
    Ours.main()
