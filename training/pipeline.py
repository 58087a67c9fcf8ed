"""A training run, from the log to a bundle in the registry."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from nextwatch.store import applying, clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.models.bundle import Bundle, Manifest
from nextwatch.store.settings import Settings
from nextwatch.store.workspace import Workspace
from nextwatch.training import evaluation
from nextwatch.training.assembling import Checkpoints, assemble
from nextwatch.training.dataset import Dataset
from nextwatch.training.rankers import RANKERS, RankerModel
from nextwatch.training.ranking import fit_stage, ranking_samples, ranking_task
from nextwatch.training.resuming import checkpoint_file, resume
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrieved import recalibrated, train_on_retrieved, with_co_watch
from nextwatch.training.retrievers import RETRIEVERS, RetrieverModel
from nextwatch.training.settings import TrainSettings, choose

logger = logging.getLogger(__name__)

NO_RANKER = "none"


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

    With `samples.source = "both"` that is the model of all the data, and its `rival` is that of one's own.

    settings: Laid over the workspace's `[train]` section, as in `{"ranker.name": "lightgbm"}`.
    until: Use only what had happened and was known before this time.
    """
    options = TrainSettings.parse(workspace.settings("train", settings))
    if not options.resume:
        # A mistake in the settings is named before any work is done.
        chosen_models(options)
    applying.apply(workspace)
    store = FeatureStore(workspace)
    logger.info("Materializing")
    store.materialize()
    known = max(clock.now(), store.online.read(lambda snapshot: snapshot.head.horizon)) + 1
    end = min(clock.to_micros(until), known) if until else known
    # One's own data comes first, since there may be too little of it.
    sources = ("own", "all") if options.samples.source == "both" else (options.samples.source,)
    *rivals, (bundle, checkpoints) = (make_bundle(store, options.on_source(source), end) for source in sources)
    with workspace.upkeep:
        for rival in rivals:
            bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"rival": register(store, *rival).id}))
        manifest = register(store, bundle, checkpoints)
        if promote or store.models.live_id() is None:
            store.models.promote(manifest.id)
    return manifest


def make_bundle(store: FeatureStore, options: TrainSettings, until: int) -> tuple[Bundle, Checkpoints]:
    return (resume if options.resume else train_bundle)(store, options, until)


def register(store: FeatureStore, bundle: Bundle, checkpoints: Checkpoints) -> Manifest:
    with store.workspace.upkeep:
        manifest = store.models.register(bundle)
        for stage, checkpoint in checkpoints.items():
            if checkpoint:
                checkpoint.save(checkpoint_file(store.workspace, manifest.id, stage))
    return manifest


def chosen_models(options: TrainSettings) -> tuple[RetrieverModel, RankerModel | None]:
    rankers: dict[str, type[Settings]] = {**RANKERS, NO_RANKER: _NoRanker}
    first, second = choose("retriever", RETRIEVERS, options.retriever), choose("ranker", rankers, options.ranker)
    return first, second if isinstance(second, RankerModel) else None


def train_bundle(store: FeatureStore, options: TrainSettings, until: int) -> tuple[Bundle, Checkpoints]:
    """Both stages from nothing. Only the fit is written to the workspace."""
    first, second = chosen_models(options)
    data = Dataset(store, options, until)
    periods = data.periods
    plan = data.ranking(second.without if second else ())
    retrieval = RetrievalTrainer(data)
    logger.info("Training the %s retriever", first.name)
    tuned = retrieval.tune(first)
    retriever, ranker, weights = tuned.retriever, None, None
    if second and data.has_impressions:
        logger.info("Training a retriever up to %s, for the ranker's samples", clock.to_iso(periods.ranker))
        early = retrieval.early(first, tuned)
        training = ranking_samples(data, plan, early, periods.ranker, periods.validation, held_out=False)
        validation = ranking_samples(data, plan, retriever, periods.validation, periods.test, held_out=True)
        logger.info("Training the %s ranker on %s impressions", second.name, f"{len(training):,}")
        task = ranking_task(data, plan, training, validation)
        del early, training, validation
        ranker, weights, _ = fit_stage(data, second, task)
        del task
    elif second:
        ranker = train_on_retrieved(data, second, plan, retriever, retrieval.earlier)

    metrics = evaluation.on_test(data, retrieval.watches, retrieval.earlier, plan, retriever, ranker)

    logger.info("Training the retriever on, over everything")
    final = retrieval.finish(first, tuned)
    if ranker and ranker.co_watch:
        ranker = with_co_watch(ranker, retrieval.watches)
    ranker = ranker and recalibrated(data, ranker, final.retriever)
    chosen = {"retriever": first.model_dump(), "ranker": second.model_dump() if second else {"name": NO_RANKER}}
    bundle = assemble(data, retrieval.watches, final.retriever, ranker, chosen, metrics)
    return bundle, {"retriever": final.checkpoint, "ranker": weights}
