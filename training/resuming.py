"""Training an earlier model's retriever on, day by day, over the watches that have come since."""

import logging
from dataclasses import replace
from pathlib import Path

from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.models.bundle import Bundle
from nextwatch.store.workspace import Workspace
from nextwatch.training.assembling import Checkpoints, assemble
from nextwatch.training.dataset import Dataset
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrieved import recalibrated
from nextwatch.training.retrievers import RETRIEVERS
from nextwatch.training.retrievers.checkpoints import Checkpoint
from nextwatch.training.settings import TrainSettings, choose

logger = logging.getLogger(__name__)


def checkpoint_file(workspace: Workspace, model: str, stage: str = "retriever") -> Path:
    return workspace.data / "models" / model / ("checkpoint.npz" if stage == "retriever" else f"checkpoint.{stage}.npz")


def resume(store: FeatureStore, options: TrainSettings, until: int) -> tuple[Bundle, Checkpoints]:
    """The earlier model's fit and ranker stay as they are. Nothing is held out, so there are no metrics."""
    earlier = store.models.load(None if options.resume == "live" else options.resume)
    manifest = earlier.manifest
    start = Checkpoint.load(checkpoint_file(store.workspace, manifest.id))
    model = choose("retriever", RETRIEVERS, manifest.settings["retriever"] | options.retriever)
    if model.name != manifest.retriever.name:
        raise NextwatchError(f"The retriever of {manifest.id} is {manifest.retriever.name}. Train without `resume`.")
    if broken := manifest.broken_by(store.definitions()):
        raise NextwatchError(f"{manifest.id} reads {', '.join(broken)}, which have changed. Train without `resume`.")
    data = Dataset(store, options, until, earlier.fit)
    if data.watches.times[-1] <= start.last_watch:
        raise NextwatchError(f"There is no watch newer than those that {manifest.id} has learned. Import some.")

    retrieval = RetrievalTrainer(data, since=start.last_watch + 1)
    logger.info("Training the retriever of %s on, over %s watches", manifest.id, f"{len(retrieval.watches):,}")
    trained = retrieval.resume(model, start, options.resume_passes)
    chosen = {"retriever": model.model_dump(), "ranker": manifest.settings["ranker"]}
    ranker = earlier.ranker and recalibrated(data, earlier.ranker, trained.retriever)
    bundle = assemble(data, retrieval.watches, trained.retriever, ranker, chosen, {})
    of_ranker = manifest.model_dump(include={"predicts_seconds", "usual_context"})
    return replace(bundle, manifest=bundle.manifest.model_copy(update=of_ranker)), {"retriever": trained.checkpoint}
