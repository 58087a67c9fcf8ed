"""A ranker for each value of a feature that has enough data. The other values share the general one."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.models.inputs import FIRST_TERM
from nextwatch.store.models.segments import keys_of, value_of
from nextwatch.store.models.stages import Ranker, Segment, StageSpec
from nextwatch.training.dataset import Dataset
from nextwatch.training.rankers import Fitted, fit_ranker
from nextwatch.training.rankers.base import Labelled, RankerModel, RankingTask
from nextwatch.training.rankers.objectives import learnable_outcomes
from nextwatch.training.samples import spill

logger = logging.getLogger(__name__)

Places = NDArray[np.intp]

# With fewer new positives, an earlier ranker does not go on.
LEAST_POSITIVES = 50
# A segment with fewer validation positives than this share of its training ones validates on its last training rows:
# a Tuesday says nothing of weekends.
_LEAST_VALIDATION, _BORROWED = 0.01, 0.1


def with_segments(data: Dataset, model: RankerModel, task: RankingTask, shared: Fitted) -> Fitted:
    """A segment's network goes on from its own earlier weights, or the shared ones. Its trees start from nothing."""
    feature, settings = data.segment_feature, data.settings.segments
    assert feature
    training, validation = (keys_of(rows.batch, task.inputs, feature) for rows in (task.training, task.validation))
    positives = _positives(training[task.training.clicked], task, feature)
    earlier = _earlier(task, feature)
    large = (value for value, count in positives.items() if count >= settings.positives)
    specs, fitted = [], {}
    for value in list(dict.fromkeys([*earlier, *large]))[: settings.most]:
        key, count = _key_of(value, task, feature), positives.get(value, 0)
        if task.start and value in earlier and count < LEAST_POSITIVES:
            logger.info("The ranker for %s = %s has too few new positives, and stays as it was", feature, value)
            served = replace(task, start=task.start.of_segment(value, as_served=True))
            fitted[value] = _kept(model, served, earlier[value])
        else:
            logger.info("Training the ranker for %s = %s, on %s positives", feature, value, f"{count:,}")
            start = task.start.of_segment(value) if task.start and value in earlier else shared.weights
            places = np.flatnonzero(training == key), np.flatnonzero(validation == key)
            own = _narrowed(data, replace(task, start=start), *places)
            fitted[value] = fit_ranker(model if own.start else _within_reach(model, own.training), own)
        specs.append(Segment(feature=feature, value=value, key=key, ranker=fitted[value].ranker.spec))
    if not specs:
        logger.warning(
            "No value of %s has %s training positives, so all share one ranker.", feature, settings.positives
        )
    spec = shared.ranker.spec.model_copy(update={"segments": tuple(specs)})
    weights = {value: own.weights.weights for value, own in fitted.items() if own.weights}
    return shared._replace(
        ranker=replace(shared.ranker, spec=spec, segments=tuple(own.ranker for own in fitted.values())),
        weights=shared.weights and replace(shared.weights, segments=weights),
    )


def training_rows(data: Dataset, task: RankingTask, segment: Segment) -> Labelled:
    keys = keys_of(task.training.batch, task.inputs, segment.feature)
    return _some(data, task.training, np.flatnonzero(keys == segment.key))


def _positives(keys: NDArray[np.float32], task: RankingTask, feature: str) -> dict[str, int]:
    """How many of the keys stand for each value, the commonest first."""
    distinct, counts = np.unique(keys, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    found = ((value_of(float(distinct[at]), task.inputs, feature, task.vocabularies), int(counts[at])) for at in order)
    return {value: count for value, count in found if value is not None}


def _key_of(value: str, task: RankingTask, feature: str) -> float:
    if feature not in task.inputs.texts:
        return float(value)
    return float(FIRST_TERM + task.vocabularies[task.inputs.texts[feature]].encode([value])[0])


def _earlier(task: RankingTask, feature: str) -> dict[str, StageSpec]:
    """The segments that can go on: they left weights, and their value is still known."""
    saved = task.start.segments if task.start else {}
    return {
        own.value: own.ranker
        for own in task.segments
        if own.feature == feature
        and own.value in saved
        and value_of(_key_of(own.value, task, feature), task.inputs, feature, task.vocabularies) is not None
    }


def _kept(model: RankerModel, task: RankingTask, spec: StageSpec) -> Fitted:
    """With its calibration, but exported again, since the vocabularies that it shares have grown."""
    trained = model.train(replace(task, passes=0))
    spec = spec.model_copy(update={"heads": spec.heads.model_copy(update={"weights": trained.heads.weights})})
    return Fitted(Ranker(spec, trained.content, task.vocabularies), trained.weights, trained.rows_per_second)


def _narrowed(data: Dataset, task: RankingTask, training: Places, validation: Places) -> RankingTask:
    held_out = _some(data, task.validation, validation)
    if len(task.validation) and held_out.clicked.sum() < _LEAST_VALIDATION * task.training.clicked[training].sum():
        training, last = np.split(training, [len(training) - int(_BORROWED * len(training))])
        held_out = _some(data, task.training, last)
    return replace(task, training=_some(data, task.training, training), validation=held_out)


def _within_reach(model: RankerModel, rows: Labelled) -> RankerModel:
    """The shared ranker gives the chance of an outcome that is too rare in these rows."""
    learnable = learnable_outcomes(rows)
    return model.model_copy(update={"weights": {name: w for name, w in model.weights.items() if name in learnable}})


def _some(data: Dataset, rows: Labelled, places: Places) -> Labelled:
    pieces = spill.pieces(len(places), data.settings.samples.piece_rows)
    batch = spill.joined((rows[places[piece]].batch for piece in pieces), len(places), data.store.workspace.data)
    return replace(rows.without_features()[places], batch=batch)
