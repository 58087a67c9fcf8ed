"""nextwatch's side in one process, on a workspace that is the working folder."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.harness import timing
from benchmarks.harness.works import Works
from benchmarks.serving import protocol
from benchmarks.serving.handover import Handover
from benchmarks.serving.protocol import CANDIDATES, K
from nextwatch.serving import Recommender
from nextwatch.store import clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.ingest import LiveWriter
from nextwatch.store.models.bundle import Bundle, Manifest
from nextwatch.store.models.index import Exact, IndexSettings, build_index, tuning
from nextwatch.store.workspace import Workspace

STOCK, LSH = Path("../stock"), Path("../lsh")
RECALL_USERS = 200


class Ours(Works):
    def __init__(self):
        self.workspace = Workspace()

    def hand_over(self):
        Handover(FeatureStore(self.workspace)).write(STOCK, list(dict.fromkeys(protocol.peer_requests())))

    def build_lsh(self):
        """The live model with an index of the other kind, tuned on users that `recall` does not ask for."""
        model = Handover(FeatureStore(self.workspace))
        videos, users = model.bundle.retriever.videos.vectors, protocol.requests()[-tuning.MOST_QUERIES :]
        index, figures = timing.once(lambda: build_index(videos, model.user_vectors(users), IndexSettings(kind="lsh")))
        replace(model.bundle, index=index).save(LSH, "lsh")
        return figures

    def recall(self):
        model = Handover(FeatureStore(self.workspace))
        videos, queries = model.bundle.retriever.videos.vectors, model.user_vectors(protocol.requests()[:RECALL_USERS])
        hashed = Bundle.load(LSH, Manifest.model_validate_json((LSH / "manifest.json").read_text()), model.bundle.fit)
        exact, seconds = searches(Exact(videos), queries)
        figures = {"exact_p50": seconds}
        for index in (model.bundle.index, hashed.index):
            found, figures[f"{index.spec.kind}_p50"] = searches(index, queries)
            figures[f"{index.spec.kind}_recall"] = np.mean(list(map(np.isin, exact, found)))
        return figures

    def agreement(self):
        """The greatest relative difference from the peer's score of a pair, as of when the peer got its features."""
        [then] = json.loads((STOCK / "handover.json").read_text())["request"]["event_timestamp"]
        differences = []
        with clock.replaced(lambda: then), Recommender(self.workspace) as recommender:
            for user, theirs in json.loads((STOCK / "scores.json").read_text()):
                items = recommender.rank(user, list(theirs)).items
                differences += [abs(item.score / theirs[item.video_id] - 1) for item in items]
        return {"pairs": len(differences), "difference": np.max(differences)}

    def latency(self, meanwhile=lambda: None):
        """A failure is an answer that is degraded or short, or that the feature log dropped."""
        failed, users = [], protocol.requests()
        with Recommender(self.workspace, {"candidates": CANDIDATES}, degrade=True) as recommender:

            def recommend(user):
                answer = recommender.recommend(user, K)
                failed.append(bool(answer.degraded) or len(answer.items) < K)

            meanwhile()
            figures = timing.latencies(recommend, users)
        return figures | {"failures": sum(failed) + len(failed) - recommender.health().logged}

    def latency_beside_events(self):
        """Another process writes them, as the server's writer does."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows, rates = protocol.live_events(), []
            pool.submit(write, protocol.stamped(rows[-1:])).result()
            figures = self.latency(lambda: rates.append(pool.submit(protocol.send_events, write, rows)))
        return figures | {"events": rates[0].result()}


def searches(index, queries):
    """What each finds, and the median seconds."""
    found = []
    return found, np.median(timing.each(lambda query: found.append(index.search(query, CANDIDATES)), queries))


@cache
def writer():
    return LiveWriter(Workspace())


def write(rows):
    return writer().write("events", rows).accepted


if __name__ == "__main__":
    Ours.main()
