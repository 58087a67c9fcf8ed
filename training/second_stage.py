"""Training a run's ranker, from whichever kind of samples the log gives."""

import logging
from typing import NamedTuple

from nextwatch.store import clock
from nextwatch.store.features.plan import Plan
from nextwatch.store.models.cards import Card
from nextwatch.store.models.stages import Ranker
from nextwatch.training.cards import card_of
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.comparison.auto import Auto
from nextwatch.training.dataset import Dataset
from nextwatch.training.rankers import RankerModel
from nextwatch.training.rankers.calibration import with_level
from nextwatch.training.ranking import LABEL, PeriodSamples, fit_stage, period_samples, ranking_task
from nextwatch.training.retrieval import RetrievalTrainer
from nextwatch.training.retrieved import blended, retrieved_samples
from nextwatch.training.retrievers import RetrieverModel
from nextwatch.training.retrievers.base import Trained
from nextwatch.training.samples import Samples

logger = logging.getLogger(__name__)


class SecondStage(NamedTuple):
    model: RankerModel
    ranker: Ranker
    weights: Checkpoint | None
    card: Card
    test: Samples

    def served(self, data: Dataset) -> Ranker:
        """Once the test period has judged the ranker, it can bring its level up to date."""
        if not (data.has_impressions and self.model.calibrate):
            return self.ranker
        return with_level(
            self.ranker, self.ranker.expected(self.test.columns, len(self.test)), self.test.numbers(LABEL)
        )


def samples_for(
    data: Dataset, plan: Plan, retrieval: RetrievalTrainer, first: RetrieverModel, tuned: Trained, *, test: bool = False
) -> PeriodSamples:
    """test: Hold out test rows even from retrieved candidates, which otherwise all serve the model."""
    if not data.has_impressions:
        return retrieved_samples(data, plan, tuned.retriever, test=test)
    logger.info("Training a retriever up to %s, for the ranker's samples", clock.to_iso(data.periods.ranker))
    early = retrieval.early(first, tuned)
    logger.info("Joining the ranker's features")
    return period_samples(data, plan, early, tuned.retriever)


def train_second_stage(
    data: Dataset, model: RankerModel | Auto, plan: Plan, samples: PeriodSamples, earlier: Samples
) -> SecondStage | None:
    """`earlier` are the watches that the retriever behind the samples has learned from."""
    if not data.has_impressions and not samples.training.numbers(LABEL).any():
        logger.warning("There is no ranker: retrieval found none of the watches that it would learn from.")
        return None
    rows = f"{len(samples.training):,} {'impressions' if data.has_impressions else 'retrieved candidates'}"
    if isinstance(model, Auto):
        logger.info("Choosing a ranker, on %s", rows)
        model, fitted, choice = model.choose(data, samples)
    else:
        logger.info("Training the %s ranker on %s", model.name, rows)
        fitted, choice = fit_stage(data, model, ranking_task(data, plan, samples.training, samples.validation)), None
    if not data.has_impressions:
        fitted = fitted._replace(ranker=blended(data, fitted.ranker, plan, samples, earlier), weights=None)
    card = card_of(data, fitted, samples).model_copy(update={"choice": choice})
    return SecondStage(model, fitted.ranker, fitted.weights, card, samples.test)
