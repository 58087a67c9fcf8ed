"""A trained model against the baselines, on the test period."""

import logging

import numpy as np
from numpy.typing import NDArray

from nextwatch.store import clock
from nextwatch.store.clock import BEGINNING
from nextwatch.store.features.plan import Plan
from nextwatch.store.models.bundle import Metrics
from nextwatch.store.models.stages import Ranker, Retriever
from nextwatch.training import metrics
from nextwatch.training.dataset import Dataset
from nextwatch.training.evaluation import held_out, lists
from nextwatch.training.ranking import ranking_samples, with_ranking_features
from nextwatch.training.retrievers.popular import Popular
from nextwatch.training.samples import CLICKED, SECONDS, Samples

logger = logging.getLogger(__name__)

Table = dict[str, dict[str, float | None]]

_WATCHES = 2000
_CANDIDATES = 100


def on_test(
    data: Dataset,
    watches: Samples,
    learned: Samples,
    plan: Plan,
    retriever: Retriever,
    ranker: Ranker | None,
    test: Samples | None = None,
) -> Metrics:
    """`watches` have the retrieval features. The baseline counts the `learned` ones."""
    if data.periods.test < data.periods.end:
        logger.info("Evaluating from %s", clock.to_iso(data.periods.test))
    retrievers = {"popular": Popular().of(learned, retriever.videos.vocabulary), "retriever": retriever}
    tables = {"next_watch": next_watch(data, watches, retrievers, plan, ranker)}
    if ranker and data.has_impressions:
        if test is None:
            test = ranking_samples(data, plan, retriever, data.periods.test, data.periods.end, held_out=True)
        in_seconds = data.predicts_seconds and ranker.spec.heads.kind != "click"
        tables["watch_time" if in_seconds else "clicks"] = impressions(
            data, test, ranker, SECONDS if in_seconds else CLICKED
        )
    if not any(tables.values()) and data.settings.split.has_test:
        logger.warning("Nothing was evaluated: the log is too short to hold out a later period.")
    return tables


def next_watch(
    data: Dataset, watches: Samples, retrievers: dict[str, Retriever], plan: Plan, ranker: Ranker | None
) -> Table:
    """Where each held-out watch was placed among all unwatched videos. The ranker reorders the last retriever's."""
    watches = watches.between(data.periods.test, data.periods.end).at_most(_WATCHES, data.settings.seed)
    if not len(watches):
        return {}
    if data.has_impressions:
        watches = held_out.requests_for(watches, data.shown, data.settings.samples.attribution_seconds)
        watches |= data.features(data.retrieval, watches)
    table = {}
    for name, retriever in retrievers.items():
        videos, watched = data.replay.retrieve(retriever, watches, _CANDIDATES)
        table[name] = metrics.rank_metrics(lists.ranks(watches, videos), watches.numbers(SECONDS))
    if ranker:

        def scores(pairs: Samples) -> NDArray[np.float64]:
            return ranker.predict(with_ranking_features(data, plan, retriever, pairs).columns, len(pairs)).score

        # Reordering cannot help a watch that was not retrieved.
        found, ranks = watched.any(axis=1), np.full(len(watches), np.inf)
        ranks[found] = lists.ranks(watches[found], lists.reordered(watches[found], videos[found], scores))
        table["both_stages"] = metrics.rank_metrics(ranks, watches.numbers(SECONDS))
    return table


def impressions(data: Dataset, rows: Samples, ranker: Ranker, label: str) -> Table:
    """The ranker's predictions for held-out impressions, beside each video's mean until then."""
    if not len(rows):
        return {}
    past = data.shown.between(BEGINNING, data.periods.test)
    videos, labels = past.texts("video_id"), past.numbers(label)
    totals, counts = (np.bincount(videos.codes, weights, len(videos.vocabulary)) for weights in (labels, None))
    means = np.where(counts > 0, totals / counts.clip(1), labels.mean())
    predictions = {
        "video_mean": means[rows.texts("video_id").codes],
        "ranker": ranker.expected(rows.columns, len(rows)),
    }
    actual, clicked = rows.numbers(label).astype(np.float32), rows.numbers(CLICKED)
    return {name: metrics.label_metrics(actual, predicted, clicked) for name, predicted in predictions.items()}
