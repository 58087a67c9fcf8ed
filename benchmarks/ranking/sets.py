"""The two workloads: KuaiRand with the shipped features, and a synthetic one with large vocabularies."""

import numpy as np
import torch

from benchmarks.harness import sites
from benchmarks.ranking.kuairand import import_into
from benchmarks.ranking.workload import CLICKED, RAW, READY, USER, Rows, Workload
from nextwatch.store import clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.models.inputs import CANDIDATE, FIRST_TERM, RETRIEVAL_SCORE
from nextwatch.training import samples
from nextwatch.training.dataset import Dataset
from nextwatch.training.layers import Numbers
from nextwatch.training.ranking import period_samples, ranking_task
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrievers.popular import Popular
from nextwatch.training.settings import TrainSettings

_TERMS = {"video": 500_000, "channel": 100_000, "token": 100_000, "tag": 5000, "region": 200, "surface": 8}
# Each text feature's vocabulary, its items, and whether it is the user's or the request's.
_TEXTS = {
    "video_id": ("video", 1, False),
    "channel": ("channel", 1, False),
    "tags": ("tag", 4, False),
    "watched_ids": ("video", 50, True),
    "search_tokens": ("token", 20, True),
    "region": ("region", 1, True),
    "surface": ("surface", 1, True),
}


def kuairand() -> Workload:
    """Split by time, with the last 14% of watches for the test."""
    with sites.workspace() as workspace:
        import_into(workspace)
        settings = TrainSettings.parse({"split": {"retriever": 0.05, "test": 0.14}})
        data = Dataset(FeatureStore(workspace), settings, clock.now())
        retrieval, first, plan = RetrievalTrainer(data), Popular(), data.ranking([])
        tuned = retrieval.tune(first)
        periods = period_samples(data, plan, retrieval.early(first, tuned), tuned.retriever)
        task = ranking_task(data, plan, periods.training, periods.validation)
        inputs, by_video = task.inputs, {*plan.by_video, CANDIDATE, RETRIEVAL_SCORE}
        texts = {name: vocabulary for name, vocabulary in inputs.texts.items() if len(task.vocabularies[vocabulary])}
        parts = {}
        for part in ("training", "validation", "test"):
            rows = getattr(periods, part)
            parts[part] = inputs.encode(rows.columns, len(rows), task.vocabularies)
            parts[part] |= {
                CLICKED: np.array(rows.numbers(samples.CLICKED)),
                USER: np.array(rows.texts("user_id").codes),
            }
    shared = np.repeat([name not in by_video for name in inputs.numbers], list(inputs.numbers.values()))
    return Workload(
        texts,
        {vocabulary: FIRST_TERM + len(task.vocabularies[vocabulary]) for vocabulary in texts.values()},
        [name for name in texts if name not in by_video],
        np.flatnonzero(shared).tolist(),
        _with_ready(parts),
    )


def large() -> Workload:
    """For speed alone. Popularity falls with rank as in Zipf's law, and lists are of any length."""
    random = np.random.default_rng(0)

    def rows(count: int) -> Rows:
        numbers = random.normal(size=(count, 32)).astype(np.float32)
        part = {RAW: numbers, CLICKED: numbers[:, -1] > random.logistic(size=count), USER: np.arange(count)}
        for name, (vocabulary, items, _) in _TEXTS.items():
            ranks = (_TERMS[vocabulary] ** random.random((count, items))).astype(np.int32) - 1
            part[name] = (FIRST_TERM + ranks) * (np.arange(items) >= random.integers(items, size=(count, 1)))
        return part

    return Workload(
        {name: vocabulary for name, (vocabulary, *_) in _TEXTS.items()},
        {vocabulary: FIRST_TERM + terms for vocabulary, terms in _TERMS.items()},
        [name for name, (*_, shared) in _TEXTS.items() if shared],
        list(range(12)),
        _with_ready({"training": rows(200_000), "test": rows(20_000)}),
    )


def _with_ready(parts: dict[str, Rows]) -> dict[str, Rows]:
    layer = Numbers(torch.from_numpy(parts["training"][RAW]))
    return {name: rows | {READY: layer(torch.from_numpy(rows[RAW])).numpy()} for name, rows in parts.items()}
