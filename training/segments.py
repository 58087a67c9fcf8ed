"""A ranker for each value of a feature that has enough data. The other values share the general one."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.models.segments import keys_of, value_of
from nextwatch.store.models.stages import Ranker, Segment
from nextwatch.training.dataset import Dataset
from nextwatch.training.rankers import Fitted, fit_ranker
from nextwatch.training.rankers.base import Labelled, RankerModel, RankingTask
from nextwatch.training.rankers.objectives import learnable_outcomes
from nextwatch.training.samples import spill

logger = logging.getLogger(__name__)

# A segment with fewer validation positives than this share of its training ones validates on its last training rows:
# a Tuesday says nothing of weekends.
_LEAST_VALIDATION, _BORROWED = 0.01, 0.1


def with_segments(data: Dataset, model: RankerModel, task: RankingTask, shared: Fitted) -> Ranker:
    """A segment's network goes on from the shared one's weights. Its trees start from nothing."""
    feature, settings = data.segment_feature, data.settings.segments
    assert feature
    training, validation = (keys_of(rows.batch, task.inputs, feature) for rows in (task.training, task.validation))
    keys, positives = np.unique(training[task.training.clicked], return_counts=True)
    specs: list[Segment] = []
    rankers: list[Ranker] = []
    for place in np.argsort(-positives, kind="stable"):
        key, count = float(keys[place]), int(positives[place])
        if count < settings.positives or len(specs) == settings.most:
            break
        if (value := value_of(key, task.inputs, feature, task.vocabularies)) is None:
            continue
        logger.info("Training the ranker for %s = %s, on %s positives", feature, value, f"{count:,}")
        rows, held_out = (
            np.flatnonzero(training == key),
            _some(data, task.validation, np.flatnonzero(validation == key)),
        )
        if len(task.validation) and held_out.clicked.sum() < _LEAST_VALIDATION * count:
            rows, last = np.split(rows, [len(rows) - int(_BORROWED * len(rows))])
            held_out = _some(data, task.training, last)
        own = replace(task, training=_some(data, task.training, rows), validation=held_out, start=shared.weights)
        rankers.append(fit_ranker(model if own.start else _within_reach(model, own.training), own).ranker)
        specs.append(Segment(feature=feature, value=value, key=key, ranker=rankers[-1].spec))
    if not specs:
        logger.warning(
            "No value of %s has %s training positives, so all share one ranker.", feature, settings.positives
        )
    spec = shared.ranker.spec.model_copy(update={"segments": tuple(specs)})
    return replace(shared.ranker, spec=spec, segments=tuple(rankers))


def _within_reach(model: RankerModel, rows: Labelled) -> RankerModel:
    """The shared ranker gives the chance of an outcome that is too rare in these rows."""
    learnable = learnable_outcomes(rows)
    return model.model_copy(update={"weights": {name: w for name, w in model.weights.items() if name in learnable}})


def _some(data: Dataset, rows: Labelled, places: NDArray[np.intp]) -> Labelled:
    pieces = spill.pieces(len(places), data.settings.samples.piece_rows)
    batch = spill.joined((rows[places[piece]].batch for piece in pieces), len(places), data.store.workspace.data)
    return replace(replace(rows, batch={})[places], batch=batch)
