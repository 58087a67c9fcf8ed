"""The `[serve.bayes]` section of the settings."""

from functools import cached_property
from typing import Annotated

from pydantic import Field, PositiveInt, field_validator

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.plan import Plan
from nextwatch.store.models.inputs import CANDIDATE
from nextwatch.store.settings import Settings
from nextwatch.store.specs import digest

# The prior's standard deviation of a correction to the logarithm of the ranker's prediction.
Spread = Annotated[float, Field(ge=0, le=2)]

_TERMS = {CANDIDATE: 0.2, "channel": 0.2, "tags": 0.5}


class BayesSettings(Settings):
    # Whether the ranker is corrected from live feedback.
    updates: bool = False
    # The share of a page's slots that are filled by a draw from the posterior.
    explore: float = Field(0, ge=0, le=0.5)
    # What was true this long ago is half true now.
    half_life_hours: float = Field(24, ge=0.1, le=24 * 90)
    hidden: Spread = 0.3
    # Text features of the video, each of whose values gets a correction of its own.
    terms: dict[str, Spread] = _TERMS
    # The feature that has a video's length in seconds.
    duration: str = "duration_seconds"
    # More than this are sampled.
    max_impressions: PositiveInt = Field(100_000, le=2_000_000)

    @field_validator("terms")
    @classmethod
    def _keep_the_others(cls, given: dict[str, float]) -> dict[str, float]:
        return _TERMS | given

    def check(self, definitions: Definitions) -> None:
        """A default that is not declared is done without. Any other name must be."""
        if "duration" in self.model_fields_set and definitions.dtype(definitions.resolve(self.duration)) != "float64":
            raise NextwatchError(f"Setting serve.bayes.duration: {self.duration} is not a number of seconds.")
        for name in self.terms.keys() - _TERMS.keys():
            if name not in Plan(definitions, [name]).by_video or not definitions.dtype(name).startswith("text"):
                raise NextwatchError(
                    f"Setting serve.bayes.terms: {name} is not a text feature of the video. Name one, without its view."
                )

    def spreads(self, plan: Plan) -> dict[str, float]:
        """The terms that a model with this plan can have."""
        return {name: own for name, own in self.terms.items() if own and (name == CANDIDATE or name in plan.by_video)}

    @property
    def is_on(self) -> bool:
        return self.updates or self.explore > 0

    def name(self, model: str) -> str:
        """Of the model's posterior. Settings that differ only in how they use it share one."""
        return f"{model}-{self._digest}"

    @cached_property
    def _digest(self) -> str:
        return digest(self.model_dump(exclude={"updates", "explore"}))[:8]
