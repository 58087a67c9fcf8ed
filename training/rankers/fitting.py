"""From a task to a ranker that can be served."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.stages import Ranker, StageSpec
from nextwatch.training import cluster
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.rankers.base import Labelled, RankerModel, RankingTask
from nextwatch.training.rankers.calibration import calibrate

# A watch counts for at most so many times this quantile of the watches.
_LONGEST_TIMES, _LONG_QUANTILE = 5, 0.999


class Fitted(NamedTuple):
    """`weights` are what a later task can `start` from. Trees leave none."""

    ranker: Ranker
    weights: Checkpoint | None
    rows_per_second: float


def fit_ranker(model: RankerModel, task: RankingTask) -> Fitted:
    if not task.training.labels.any():
        raise NextwatchError(
            "The ranker's period has no watch to learn from. Import more events, or train with `--ranker none`."
        )
    task = _without_outliers(task)
    trained = cluster.train(model, task, task.sharding)
    spec = StageSpec(name=model.name, inputs=task.inputs, format=trained.format, heads=trained.heads)
    ranker = Ranker(spec, trained.content, task.vocabularies)
    ranker = calibrate(ranker, task, model.steadiness) if model.calibrate else ranker
    return Fitted(ranker, trained.weights, trained.rows_per_second)


def _without_outliers(task: RankingTask) -> RankingTask:
    """One player left running for a day would outweigh thousands of real watches."""
    labels = task.training.labels
    longest = _LONGEST_TIMES * np.quantile(labels[labels > 0], _LONG_QUANTILE, method="lower")

    def held(rows: Labelled) -> Labelled:
        return replace(rows, labels=rows.labels.clip(max=longest))

    return replace(task, training=held(task.training), validation=held(task.validation))
