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
from nextwatch.training.assembling import Checkpoints, assemble
from nextwatch.training.comparison.auto import AUTO, Auto, AutoSettings
from nextwatch.training.dataset import Dataset
from nextwatch.training.evaluation.after_training import on_test
from nextwatch.training.rankers import RANKERS, RankerModel
from nextwatch.training.resuming import checkpoint_file, resume
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrieved import recalibrated, with_co_watch
from nextwatch.training.retrievers import RETRIEVERS, RetrieverModel
from nextwatch.training.second_stage import samples_for, train_second_stage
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
    store, end = prepared(workspace, until)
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


def prepared(workspace: Workspace, until: datetime | None) -> tuple[FeatureStore, int]:
    """The store, applied and materialized, and the time before which a run may read."""
    applying.apply(workspace)
    store = FeatureStore(workspace)
    logger.info("Materializing")
    store.materialize()
    known = max(clock.now(), store.online.read(lambda snapshot: snapshot.head.horizon)) + 1
    return store, min(clock.to_micros(until), known) if until else known


def make_bundle(store: FeatureStore, options: TrainSettings, until: int) -> tuple[Bundle, Checkpoints]:
    return (resume if options.resume else train_bundle)(store, options, until)


def register(store: FeatureStore, bundle: Bundle, checkpoints: Checkpoints) -> Manifest:
    with store.workspace.upkeep:
        manifest = store.models.register(bundle)
        for stage, checkpoint in checkpoints.items():
            if checkpoint:
                checkpoint.save(checkpoint_file(store.workspace, manifest.id, stage))
    return manifest


def chosen_models(options: TrainSettings) -> tuple[RetrieverModel, RankerModel | Auto | None]:
    first = choose("retriever", RETRIEVERS, options.retriever)
    if options.ranker.get("name") == AUTO:
        return first, Auto(options.ranker)
    rankers: dict[str, type[Settings]] = {**RANKERS, AUTO: AutoSettings, NO_RANKER: _NoRanker}
    second = choose("ranker", rankers, options.ranker)
    return first, second if isinstance(second, RankerModel) else None


def train_bundle(store: FeatureStore, options: TrainSettings, until: int) -> tuple[Bundle, Checkpoints]:
    """Both stages from nothing. Only the fit is written to the workspace."""
    first, second = chosen_models(options)
    data = Dataset(store, options, until)
    plan = data.ranking(second.without if second else ())
    retrieval = RetrievalTrainer(data)
    logger.info("Training the %s retriever", first.name)
    tuned = retrieval.tune(first)
    stage, earlier = None, retrieval.earlier
    if second:
        stage = train_second_stage(data, second, plan, samples_for(data, plan, retrieval, first, tuned), earlier)
    ranker, test = (stage.ranker, stage.test) if stage else (None, None)
    metrics = on_test(data, retrieval.watches, earlier, plan, tuned.retriever, ranker, test)

    logger.info("Training the retriever on, over everything")
    final = retrieval.finish(first, tuned)
    ranker = stage.served(data) if stage else None
    if ranker and ranker.co_watch:
        ranker = with_co_watch(ranker, retrieval.watches)
    ranker = ranker and recalibrated(data, ranker, final.retriever)
    model = stage.model if stage else second
    chosen = {
        "retriever": first.model_dump(),
        "ranker": model.model_dump() if isinstance(model, RankerModel) else {"name": NO_RANKER},
    }
    bundle = assemble(data, retrieval.watches, final.retriever, ranker, chosen, metrics, stage.card if stage else None)
    return bundle, {"retriever": final.checkpoint, "ranker": stage.weights if stage else None}
