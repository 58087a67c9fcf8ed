"""The `[daily]` section of the settings. A model is trained with the settings that it was first trained with."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from nextwatch.store.settings import Settings


class RebirthSettings(Settings):
    # Whether to try it once there is enough own data, or only to say so.
    automatic: bool = True
    positives: PositiveInt = 10_000
    days: PositiveInt = 7
    coverage: float = Field(0.9, ge=0, le=1)


class DailySettings(Settings):
    method: Literal["scratch", "incremental"] = "scratch"
    # Whether the retriever that passed goes on over the held-out day.
    catch_up: bool = True
    # A candidate is worse if a whole interval shows a loss of more than this share of the served model's figure.
    ranker_margin: NonNegativeFloat = 0
    # The held-out watches were among the served retriever's own candidates, which flatters it.
    retriever_margin: NonNegativeFloat = 0.1
    rebirth: RebirthSettings = RebirthSettings()
    # A run ends with an alarm if a served model is older than this.
    stale_days: PositiveFloat = 3
    # How many of the models that `daily` made stay, beside those in use.
    keep_models: NonNegativeInt = 6
