"""Training each variant on the same samples, and finding the best on validation within a latency budget."""

import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from pydantic import PositiveFloat, field_validator

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.cards import Cost
from nextwatch.store.settings import Settings
from nextwatch.training.cards import CANDIDATES, HeldOut, cost_of
from nextwatch.training.comparison.variants import Variant
from nextwatch.training.dataset import Dataset
from nextwatch.training.rankers import Fitted
from nextwatch.training.rankers.base import RankingTask
from nextwatch.training.ranking import PeriodSamples, fit_stage, ranking_task
from nextwatch.training.scorecard import MEASURES, Scorecard

logger = logging.getLogger(__name__)


class Choosing(Settings):
    # By default XAUC; AUC where the log has no watch times; grouped AUC where it has no impressions.
    by: str | None = None
    # For 500 candidates.
    budget_ms: PositiveFloat = 5

    @field_validator("by")
    @classmethod
    def _is_a_measure(cls, name: str | None) -> str | None:
        if name not in (None, *(known := [name for name, measure in MEASURES.items() if measure.direction])):
            raise ValueError(f"choose one of {', '.join(known)}")
        return name


class Result(NamedTuple):
    variant: Variant
    validation: Scorecard
    cost: Cost


class Contest:
    def __init__(self, data: Dataset, samples: PeriodSamples, choosing: Choosing) -> None:
        self._data, self._samples, self.budget_ms = data, samples, choosing.budget_ms
        self.validation, self.results = HeldOut.of(data, samples.validation), list[Result]()
        usual = ("xauc" if data.predicts_seconds else "auc") if data.has_impressions else "grouped_auc"
        self.by = choosing.by or usual
        if self.by not in (possible := self.validation.measures()):
            others = ", ".join(name for name in possible if MEASURES[name].direction)
            raise NextwatchError(
                f"The {len(samples.validation):,} validation rows cannot give {self.by}, so no ranker can be chosen. "
                f"Import more events, or widen the validation period{f', or go by one of {others}' * bool(others)}."
            )

    def run(self, variants: Sequence[Variant]) -> Iterator[tuple[Result, Fitted]]:
        data, (training, validation, _) = self._data, self._samples

        @lru_cache(maxsize=1)
        def task(without: tuple[str, ...]) -> RankingTask:
            return ranking_task(data, data.ranking(without), training, validation)

        for number, variant in enumerate(variants, 1):
            logger.info("Training %s (%d of %d)", variant.label, number, len(variants))
            fitted = fit_stage(data, variant.model, task(variant.model.without))
            cost = cost_of(data, fitted, self._samples)
            self.results.append(Result(variant, self.validation.score(fitted.ranker), cost))
            yield self.results[-1], fitted

    @property
    def best(self) -> Result | None:
        return next(iter(self._affordable()), None)

    def verdict(self) -> str:
        """Which is the best and why, or why none is."""
        title, budget = MEASURES[self.by].title, f"{self.budget_ms:g} ms"
        if not (ranked := self._ranked()):
            return f"None of the rankers gives {title}."
        if not (affordable := self._affordable()):
            fastest = min(ranked, key=lambda result: result.cost.latency_ms)
            return f"No ranker scores {CANDIDATES} candidates within {budget}. The fastest is {self._said(fastest)}."
        best, *others = affordable
        sentences = [f"The best on validation within {budget} is {self._said(best)}."]
        if others:
            gap = best.validation.minus(others[0].validation)[self.by]
            doubt = ", so they may be equal" * (gap.low <= 0 <= gap.high)
            sentences.append(
                f"Next is {self._said(others[0])}: the difference is {gap.value:+.4f}, "
                f"with a 95% interval of {gap.low:+.4f} to {gap.high:+.4f}{doubt}."
            )
        if ranked[0] is not best:
            sentences.append(f"Past the budget, {self._said(ranked[0])} fits better.")
        return " ".join(sentences)

    def _ranked(self) -> list[Result]:
        """The best first, and of equals the fastest."""
        measured = (result for result in self.results if self.by in result.validation.measured)
        sign = -MEASURES[self.by].direction
        return sorted(measured, key=lambda result: (sign * self._value(result), result.cost.latency_ms))

    def _affordable(self) -> list[Result]:
        return [result for result in self._ranked() if result.cost.latency_ms <= self.budget_ms]

    def _value(self, result: Result) -> float:
        return result.validation.measured[self.by].value

    def _said(self, result: Result) -> str:
        fit = f"{MEASURES[self.by].title} {self._value(result):.4f}"
        return f"{result.variant.label} ({fit}, {result.cost.latency_ms:.2f} ms)"
