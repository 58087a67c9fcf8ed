"""The stock stack's side, in an environment of its own: Feast on Redis, FAISS, eager torch, FastAPI and uvicorn.

A request is two Feast lookups, one search and the two networks. The peer is spared the rest of nextwatch's work: it
has one source of candidates, does not replace those that it filters out, and neither re-ranks nor logs. Its registry
is cached for good, it looks up channels in memory, and Redis holds only what the timed users' requests read.
"""

import json
import uuid
from functools import cached_property
from itertools import repeat
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import torch
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.harness import stock_feast, timing
from benchmarks.harness.works import Works
from benchmarks.serving import eager, stock_features
from benchmarks.serving.protocol import CANDIDATES, K, peer_requests
from benchmarks.serving.stock_features import SPEC, USER, VIDEO, arrays, transformed

PADDING, UNKNOWN, FIRST_TERM = 0, 1, 2
CHECKED_USERS = 10


class Network:
    def __init__(self, stage, vocabularies):
        tables = {name: torch.from_numpy(table) for name, table in np.load(f"{stage}.npz").items()}
        self.inputs, self.vocabularies, self.run = SPEC[stage], vocabularies, eager.load(f"{stage}.onnx", tables)

    def __call__(self, values, rows):
        numbers = np.empty((rows, sum(self.inputs["numbers"].values())), np.float32)
        start = 0
        for name, width in self.inputs["numbers"].items():
            numbers[:, start : start + width] = values[name].reshape(-1, width)
            start += width
        batch = {"numbers": numbers}
        for name, vocabulary in self.inputs["texts"].items():
            codes = map(self.vocabularies[vocabulary].get, values[name].ravel().tolist(), repeat(UNKNOWN))
            batch[name] = np.fromiter(codes, np.int32).reshape(len(values[name]), -1)
        return self.run({name: torch.from_numpy(array) for name, array in batch.items()}).numpy()


def expected_seconds(logits, lengths):
    """From the chances of passing each watch time, with the lean and the calibration."""
    heads, logits = SPEC["heads"], logits.astype(float)
    knots, gains = heads["gains"]["knots"], np.array(heads["gains"]["rows"])
    logs = np.log(lengths.ravel().clip(1e-3))
    known = np.column_stack([np.interp(logs, knots, column) for column in gains[:-1].T])
    gains = np.where(np.isnan(logs)[:, None], gains[-1], known)
    logs = np.log((gains / (1 + np.exp(-logits[:, : gains.shape[1]]))).sum(axis=1))
    if lean := heads["lean"]:
        unusual = logits[:, heads["chances"]["quantile"]["column"]] - np.interp(logs, lean["logs"], lean["usual"])
        logs += 2 * lean["strength"] * unusual.clip(-1, 1) / (1 + np.exp(logs - lean["logs"][len(lean["logs"]) // 2]))
    return np.exp(heads["slope"] * logs + SPEC["offset"])


class Recommender:
    def __init__(self, store, on_demand=True):
        """Without `on_demand`, the transforms are called directly, and Feast only reads stored values."""
        torch.set_num_threads(1)
        faiss.omp_set_num_threads(1)
        self.store, self.on_demand = store, on_demand
        self.user_service = store.get_feature_service("user")
        self.video_service = store.get_feature_service("ranking" if on_demand else "stored")
        vocabularies = {
            name: {None: PADDING} | {term: row for row, term in enumerate(terms, FIRST_TERM)}
            for name, terms in json.loads(Path("vocabularies.json").read_text()).items()
        }
        self.retriever, self.ranker = Network("retriever", vocabularies), Network("ranker", vocabularies)
        self.catalogue = {
            name: column.to_numpy(object) for name, column in pd.read_parquet("catalogue.parquet").items()
        }
        self.vectors = np.load("videos.npy")
        self.index, self.projection = faiss.read_index("index.faiss"), np.load("projection.npy")
        self.index.nprobe = SPEC["probes"]

    def recommend(self, user, k=K):
        videos, scores, values = self.scored(user)
        shown = ~(values["times_watched"] > 0) & ~(values["times_disliked"] > 0) & (values["available"] != 0)
        top = np.flatnonzero(shown)[np.argsort(-scores[shown])[:k]]
        items = zip(videos[top].tolist(), scores[top].tolist(), strict=True)
        return {"request_id": uuid.uuid4().hex, "items": [{"video_id": v, "score": score} for v, score in items]}

    def scored(self, user):
        """As of the handover, so that it reads what was loaded however much later it runs."""
        request = SPEC["request"]
        answer = self.store.get_online_features(self.user_service, {"user_id": [user]}).to_dict()
        values = transformed(arrays(answer | request, USER["given"], USER["embeddings"]), USER["transforms"])
        query = self.retriever(values, 1)[0]

        found = self.index.search((query @ self.projection)[None], SPEC["shortlist"])[1][0]
        found = found[found >= 0]
        retrieval = self.vectors.take(found, axis=0) @ query
        top = np.argsort(-retrieval)[:CANDIDATES]
        keys = {name: column[found[top]] for name, column in self.catalogue.items()}

        rows = {name: column.tolist() for name, column in keys.items()} | {"user_id": [user] * len(top)}
        asked = {"asked_at": request["event_timestamp"] * len(top)} if self.on_demand else {}
        answer = self.store.get_online_features(self.video_service, rows | asked).to_dict() | request
        if self.on_demand:
            candidates = arrays(answer, VIDEO["given"] + VIDEO["derived"], VIDEO["embeddings"])
        else:
            candidates = transformed(arrays(answer, VIDEO["given"], VIDEO["embeddings"]), VIDEO["transforms"])
        values = candidates | values | {"video_id": keys["video_id"], "retrieval_score": retrieval[top]}
        return keys["video_id"], expected_seconds(self.ranker(values, len(top)), values["duration_seconds"]), values


class Request(BaseModel):
    user_id: str
    k: int


class Stock(Works):
    def __init__(self, redis_port, port=None):
        self.redis_port, self.port = redis_port, port

    @cached_property
    def store(self):
        return stock_feast.open_store(self.redis_port)

    def load(self):
        self.store.apply(stock_features.EVERYTHING)
        self.store.materialize(pd.Timestamp(0, tz="UTC").to_pydatetime(), pd.Timestamp.now("UTC").to_pydatetime())

    def latency(self):
        """Leaves the scores of some users' candidates, for the other side to match."""
        users, figures, scored = peer_requests(), {}, []
        for on_demand, prefix in [(True, ""), (False, "direct_")]:
            recommender = Recommender(self.store, on_demand)
            timed = timing.latencies(recommender.recommend, users)
            figures |= {prefix + name: timed[name] for name in ("p50", "p99", "calls")}
            for user in users[:CHECKED_USERS]:
                videos, scores, _ = recommender.scored(user)
                scored.append((user, dict(zip(videos, scores.tolist(), strict=True))))
        Path("scores.json").write_text(json.dumps(scored))
        return figures

    def serve(self):
        recommender, app = Recommender(self.store), FastAPI()

        # On the event loop, since threads would only contend for the interpreter.
        @app.post("/v1/recommend")
        async def recommend(request: Request):
            return recommender.recommend(request.user_id, request.k)

        app.get("/readyz")(lambda: {})
        timing.settle()
        uvicorn.run(app, host="127.0.0.1", port=int(self.port), access_log=False)


if __name__ == "__main__":
    Stock.main()
