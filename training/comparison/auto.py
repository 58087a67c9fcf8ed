"""The ranker `auto`: whichever is best on validation within a latency budget."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from pydantic import Field

from nextwatch.store.errors import NextwatchError
from nextwatch.training.comparison.contest import Choosing, Contest
from nextwatch.training.comparison.variants import Changes, Variant, configured, variants
from nextwatch.training.dataset import Dataset
from nextwatch.training.rankers import RANKERS, Fitted, RankerModel
from nextwatch.training.ranking import PeriodSamples

AUTO = "auto"


class AutoSettings(Choosing):
    name: str = AUTO
    among: tuple[str, ...] = Field(tuple(RANKERS), min_length=1)

    @classmethod
    def split(cls, values: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Its own settings, and the others, which are for the rankers."""
        own = {key: value for key, value in values.items() if key in cls.model_fields}
        return cls.parse(own, "ranker."), {key: value for key, value in values.items() if key not in own}


class Chosen(NamedTuple):
    model: RankerModel
    fitted: Fitted
    why: str


class Auto:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self._settings, shared = AutoSettings.split(values)
        self._variants: list[Variant] = variants(configured(self._settings.among, {}, shared), Changes())
        self.without = self._variants[0].model.without

    def choose(self, data: Dataset, samples: PeriodSamples) -> Chosen:
        """The test rows are not read."""
        contest, kept = Contest(data, samples, self._settings), None
        for result, fitted in contest.run(self._variants):
            if result is contest.best:
                kept = result.variant.model, fitted
        if kept is None:
            raise NextwatchError(f"{contest.verdict()} Raise ranker.budget_ms, or name a ranker.")
        return Chosen(*kept, contest.verdict())
