"""Training an earlier model on, over the samples that have come since."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nextwatch.store.clock import BEGINNING
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.plan import Plan
from nextwatch.store.models.bundle import Bundle
from nextwatch.store.workspace import Workspace
from nextwatch.training import segments
from nextwatch.training.assembling import Checkpoints, assemble
from nextwatch.training.cards import card_of
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.comparison.auto import AUTO
from nextwatch.training.dataset import Dataset
from nextwatch.training.evaluation.after_training import on_test
from nextwatch.training.periods import Periods
from nextwatch.training.rankers import RANKERS, Fitted, RankerModel, fit_ranker
from nextwatch.training.rankers.base import Labelled, RankingTask
from nextwatch.training.ranking import fit_stage, period_samples, ranking_samples, ranking_task
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrieved import recalibrated
from nextwatch.training.retrievers import RETRIEVERS
from nextwatch.training.retrievers.base import Trained
from nextwatch.training.retrievers.popular import Popular
from nextwatch.training.samples import CLICKED
from nextwatch.training.second_stage import SecondStage
from nextwatch.training.settings import SegmentSettings, TrainSettings, choose

logger = logging.getLogger(__name__)

# The share of the new watches in validation, and in the test. With fewer than the least, nothing is held out.
_HELD_OUT, LEAST_WATCHES = 0.15, 100


def checkpoint_file(workspace: Workspace, model: str, stage: str = "retriever") -> Path:
    return workspace.data / "models" / model / ("checkpoint.npz" if stage == "retriever" else f"checkpoint.{stage}.npz")


def resume(store: FeatureStore, options: TrainSettings, until: int) -> tuple[Bundle, Checkpoints]:
    """The earlier model's fit stays as it is. So does a ranker that left no weights: trees, or a blend."""
    earlier = store.models.load(None if options.resume == "live" else options.resume)
    manifest = earlier.manifest
    model = choose("retriever", RETRIEVERS, manifest.settings["retriever"] | options.retriever)
    if model.name != manifest.retriever.name:
        raise NextwatchError(f"The retriever of {manifest.id} is {manifest.retriever.name}. Train without `resume`.")
    if broken := manifest.broken_by(store.definitions()):
        raise NextwatchError(f"{manifest.id} reads {', '.join(broken)}, which have changed. Train without `resume`.")
    given = options.segments.model_dump(exclude_unset=True, exclude_none=True)
    segmenting = manifest.settings.get("segments", {}) | given
    options = options.model_copy(update={"segments": SegmentSettings.parse(segmenting)})
    # Counting again is as good as going on, but leaves nothing to tell which samples are new to a ranker.
    counts_again = isinstance(model, Popular) and not options.resume_ranker
    start = None if counts_again else Checkpoint.load(checkpoint_file(store.workspace, manifest.id))
    since = start.last_watch + 1 if start else BEGINNING
    data = Dataset(store, options, until, earlier.fit)
    if data.watches.times[-1] < since:
        raise NextwatchError(f"There is no watch newer than those that {manifest.id} has learned. Import some.")
    data.periods = periods = _periods(data, since)

    plan = store.plan(data.definitions, earlier.ranker.spec.inputs.features if earlier.ranker else [])
    chosen = {"retriever": model.model_dump(), "ranker": manifest.settings["ranker"]}
    saved = checkpoint_file(store.workspace, manifest.id, "ranker")
    ranker, weights = earlier.ranker, Checkpoint.load(saved) if saved.exists() else None
    card, test, stage = manifest.card, None, None
    if weights and options.resume_ranker:
        if (asked := options.ranker.get("name")) in (None, name := chosen["ranker"]["name"]):
            chosen["ranker"] = chosen["ranker"] | options.ranker
        elif asked != AUTO:
            logger.warning(
                "The ranker of %s is %s, and goes on as that. For %s, train without `resume`.", manifest.id, name, asked
            )
        if stage := _ranker_on(data, plan, earlier, weights, chosen["ranker"]):
            _, ranker, weights, card, test = stage
    elif ranker and options.resume_ranker:
        logger.warning("The ranker stays as it was: that of %s left no weights to go on from.", manifest.id)

    retrieval = RetrievalTrainer(data, since)
    logger.info("Training the retriever of %s on, over %s watches", manifest.id, f"{len(retrieval.watches):,}")
    trained, metrics = Trained(earlier.retriever, checkpoint=start), {}
    if periods.test < periods.end:
        trained = retrieval.resume(model, start, options.resume_passes, periods.test)
        learned = data.watches.between(BEGINNING, periods.test)
        metrics = on_test(data, retrieval.watches, learned, plan, trained.retriever, ranker, test)
    trained = retrieval.resume(model, trained.checkpoint, options.resume_passes, periods.end)
    ranker = stage.served(data) if stage else ranker
    ranker = ranker and recalibrated(data, ranker, trained.retriever)
    bundle = assemble(data, retrieval.watches, trained.retriever, ranker, chosen, metrics, card)
    of_ranker = manifest.model_dump(include={"predicts_seconds", "usual_context"})
    bundle = replace(bundle, manifest=bundle.manifest.model_copy(update=of_ranker))
    return bundle, {"retriever": trained.checkpoint, "ranker": weights}


def _periods(data: Dataset, since: int) -> Periods:
    times, end = data.watches.between(since, data.periods.end).times, data.periods.end
    if len(times) < LEAST_WATCHES:
        return Periods(since, end, end, end)
    tested = _HELD_OUT * data.settings.split.has_test
    validation, test = (
        np.append(times, end)[round((1 - share) * len(times))] for share in (tested + _HELD_OUT, tested)
    )
    # The retriever needs something before the test.
    return Periods(since, int(validation), int(test), end) if test > times[0] else Periods(since, end, end, end)


def _ranker_on(
    data: Dataset, plan: Plan, earlier: Bundle, start: Checkpoint, settings: dict[str, Any]
) -> SecondStage | None:
    """The earlier retriever has seen none of the new rows, so its scores of them are like those it serves."""
    if (feature := data.segment_feature) and feature not in plan.features:
        raise NextwatchError(f"segments.by: {earlier.manifest.id} does not read {feature}. Train without `resume`.")
    periods = data.periods
    spans = (periods.ranker, periods.validation), (periods.validation, periods.test)
    can_stop = data.has_impressions and len(data.shown.between(*spans[1]))
    if not can_stop or data.shown.between(*spans[0]).numbers(CLICKED).sum() < segments.LEAST_POSITIVES:
        logger.warning("The ranker stays as it was: there are too few new impressions with outcomes.")
        return None
    samples = period_samples(data, plan, earlier.retriever, earlier.retriever)
    training, validation, test = samples
    logger.info("Training the ranker of %s on, over %s impressions", earlier.manifest.id, f"{len(training):,}")
    assert earlier.ranker
    model, task = choose("ranker", RANKERS, settings), ranking_task(data, plan, training, validation, earlier.ranker)
    fitted = fit_stage(data, model, replace(task, start=start, segments=earlier.ranker.spec.segments))

    logger.info("Training its checkpoint on, over the impressions that were held out")
    rest = ranking_samples(data, plan, earlier.retriever, periods.validation, periods.end, held_out=False)
    # Given as validation rows, they add no term to the ranker's.
    encoded = ranking_task(data, plan, rest[:0], rest, fitted.ranker)
    task = replace(encoded, training=encoded.validation, validation=encoded.training, passes=1)
    weights = _after_a_pass(data, model, task, fitted)
    return SecondStage(model, fitted.ranker, weights, card_of(data, fitted, samples), test)


def _after_a_pass(data: Dataset, model: RankerModel, task: RankingTask, fitted: Fitted) -> Checkpoint:
    """The ranker is served as it was judged and calibrated. Only the next one, which starts here, knows these rows.

    That one could not learn them itself: its retriever has seen them, and would score them too well.
    """
    assert fitted.weights
    model = model.model_copy(update={"calibrate": False})

    def taught(start: Checkpoint, rows: Labelled) -> Checkpoint:
        return (rows.labels.any() and fit_ranker(model, replace(task, training=rows, start=start)).weights) or start

    of_segments = {
        own.value: taught(fitted.weights.of_segment(own.value), segments.training_rows(data, task, own)).weights
        for own in fitted.ranker.spec.segments
    }
    return replace(taught(fitted.weights, task.training), segments=of_segments, exported=fitted.weights.segments)
