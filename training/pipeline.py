"""A training run, from the log to a bundle in the registry."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from nextwatch.store import applying, clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.models.bundle import Bundle, Manifest, Metrics
from nextwatch.store.models.index import build_index
from nextwatch.store.settings import Settings
from nextwatch.store.workspace import Workspace
from nextwatch.training import evaluation
from nextwatch.training.dataset import Dataset
from nextwatch.training.rankers import RANKERS, RankerModel
from nextwatch.training.ranking import ranking_samples, train_ranker
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrievers import RETRIEVERS, RetrieverModel
from nextwatch.training.settings import TrainSettings, choose

logger = logging.getLogger(__name__)

NO_RANKER = "none"

_INDEX_QUERIES = 5000


class _NoRanker(Settings):
    name: str


def train(
    workspace: Workspace,
    settings: Mapping[str, Any] | None = None,
    *,
    until: datetime | None = None,
    promote: bool = False,
) -> Manifest:
    """Fit, evaluate and register a model. It goes live if none is, or with `promote`.

    settings: Laid over the workspace's `[train]` section, as in `{"ranker.name": "lightgbm"}`.
    until: Use only what had happened and was known before this time.
    """
    options = TrainSettings.parse(workspace.settings("train", settings))
    retriever = choose("retriever", RETRIEVERS, options.retriever)
    rankers: dict[str, type[Settings]] = {**RANKERS, NO_RANKER: _NoRanker}
    chosen = choose("ranker", rankers, options.ranker)
    ranker = chosen if isinstance(chosen, RankerModel) else None
    applying.apply(workspace)
    store = FeatureStore(workspace)
    logger.info("Materializing")
    store.materialize()
    known = max(clock.now(), store.online.read(lambda snapshot: snapshot.head.horizon)) + 1
    data = Dataset(store, options, min(clock.to_micros(until), known) if until else known)

    manifest = store.models.register(_train_bundle(data, retriever, ranker))
    if promote or store.models.live_id() is None:
        store.models.promote(manifest.id)
    return manifest


def _train_bundle(data: Dataset, first: RetrieverModel, second: RankerModel | None) -> Bundle:
    periods = data.periods
    plan = data.ranking(second.without if second else ())
    retrieval = RetrievalTrainer(data)
    logger.info("Training the %s retriever up to %s", first.name, clock.to_iso(periods.validation))
    retriever, rounds = retrieval.tune(first)

    ranker = None
    if second:
        logger.info("Training a retriever up to %s, for the ranker's samples", clock.to_iso(periods.ranker))
        early = retrieval.refit(first, periods.ranker, rounds)
        training = ranking_samples(data, plan, early, periods.ranker, periods.validation, held_out=False)
        validation = ranking_samples(data, plan, retriever, periods.validation, periods.test, held_out=True)
        kind = "impressions" if data.has_impressions else "retrieved candidates"
        logger.info("Training the %s ranker on %s %s", second.name, f"{len(training):,}", kind)
        ranker = train_ranker(data, second, plan, training, validation)
        del training, validation

    logger.info("Evaluating from %s", clock.to_iso(periods.test))
    popular = retrieval.tune(choose("retriever", RETRIEVERS, {"name": "popular"}))[0]
    retrievers = {"popular": popular, "retriever": retriever}
    metrics: Metrics = {"next_watch": evaluation.next_watch(data, retrieval.watches, retrievers, plan, ranker)}
    if ranker and data.has_impressions:
        table = "watch_time" if data.predicts_seconds else "clicks"
        metrics[table] = evaluation.impressions(data, plan, retriever, ranker)

    if not any(metrics.values()):
        logger.warning("Nothing was evaluated: the log is too short to hold out a later period.")

    logger.info("Fitting the retriever again on everything")
    retriever = retrieval.refit(first, periods.end, rounds)
    latest = retrieval.watches[-_INDEX_QUERIES:]
    users = retriever.user_vectors(latest.columns, len(latest))
    index = build_index(retriever.videos.vectors, users, data.settings.index)
    fit = replace(data.fit, vocabularies=retriever.vocabularies | (ranker.vocabularies if ranker else {}))
    chosen = {
        "retriever": first.model_dump(),
        "ranker": second.model_dump() if second else {"name": NO_RANKER},
    }
    manifest = Manifest(
        created_at=clock.now(),
        position=data.position,
        until=periods.end,
        fit_version=fit.publish(data.store.workspace.fits),
        retriever=retriever.spec,
        content=retriever.content.spec if retriever.content else None,
        ranker=ranker.spec if ranker else None,
        predicts_seconds=bool(ranker and data.predicts_seconds),
        usual_context=data.usual_context,
        settings=data.settings.model_dump() | chosen,
        metrics=metrics,
        definitions=data.definitions,
    )
    return Bundle(manifest, fit, retriever, ranker, index)
