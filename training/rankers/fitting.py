"""From a task to a ranker that can be served."""

from typing import NamedTuple

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.stages import Ranker, StageSpec
from nextwatch.training import cluster
from nextwatch.training.rankers.base import RankerModel, RankingTask
from nextwatch.training.rankers.calibration import calibrate
from nextwatch.training.retrievers.checkpoints import Checkpoint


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
    trained = cluster.train(model, task, task.sharding)
    spec = StageSpec(name=model.name, inputs=task.inputs, format=trained.format, heads=trained.heads)
    ranker = Ranker(spec, trained.content, task.vocabularies)
    ranker = calibrate(ranker, task, model.steadiness) if model.calibrate else ranker
    return Fitted(ranker, trained.weights, trained.rows_per_second)
