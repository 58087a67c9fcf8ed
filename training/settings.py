"""The `[train]` section of the settings. Each model's own are beside it."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from nextwatch.store.attribution import OURS
from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.index import IndexSettings
from nextwatch.store.settings import Settings

Model = TypeVar("Model", bound=Settings)


class SplitSettings(Settings):
    """The periods, in time order. Positives are the ranker's rows that were clicked."""

    # "auto" makes each period the shorter of the two. Giving only shares, or only days, chooses that way.
    by: Literal["auto", "days", "share"] = "auto"
    # Shares of the watches. The ranker has what lies between the retriever and validation.
    retriever: float = Field(0.2, gt=0, le=0.7)
    validation: float = Field(0.07, ge=0, le=0.14)
    test: float = Field(0.07, ge=0, le=0.14)
    # Days, counted back from the last sample. A period grows by whole days until it has enough positives.
    days: PositiveInt = 7
    validation_days: NonNegativeInt = 1
    test_days: NonNegativeInt = 1
    training_positives: NonNegativeInt = 10_000
    held_out_positives: NonNegativeInt = 1000
    # With "auto", in place of `training_positives`: older days are left out only where the newer have this many.
    ample_positives: NonNegativeInt = 1_000_000
    # Where the log has no impressions: the share of each user's watches that the ranker and validation have instead.
    last_watches: float = Field(0.15, gt=0, le=0.5)

    @property
    def has_test(self) -> bool:
        return bool(self.test if self.by == "share" else self.test_days)

    @model_validator(mode="before")
    @classmethod
    def _follow_what_is_given(cls, values: Any) -> Any:
        keys = {"share": {"validation", "test"}, "days": {"days", "validation_days", "test_days", "training_positives"}}
        ways = [way for way, own in keys.items() if isinstance(values, dict) and own & values.keys()]
        return {"by": ways[0]} | values if len(ways) == 1 else values


class SampleSettings(Settings):
    # The retriever, the fit, and a ranker with no impressions learn from at most this many rows, drawn at random.
    max_rows: PositiveInt = 2_000_000
    # The ranker's features are joined for this many rows at a time, and kept on disk if there are more.
    piece_rows: PositiveInt = 250_000
    # A watch with no request id is the outcome of the last impression of its video within this time.
    attribution_seconds: PositiveInt = 3600
    # Days, in UTC, that give no samples.
    skip_days: tuple[date, ...] = ()
    # No sample is from this time or later. Unlike with `until`, what arrived since still counts for the earlier ones.
    before: datetime | None = None

    # "auto" is "seen" where the client reports what was seen, and "above_click_sampled" where it does not.
    negative_rule: Literal["auto", "seen", "served", "above_click", "above_click_sampled"] = "auto"
    below_click_rate: float = Field(0.5, gt=0, le=1)
    # How far back the feature log is read for what was served.
    served_days: NonNegativeInt = 14

    # "both" trains a model on each, for an A/B test.
    source: Literal["all", "own", "both"] = "all"
    # A row is one's own if its source, its policy, or the model that served it is one of these.
    own: tuple[str, ...] = Field((OURS,), min_length=1)

    # The share of the training negatives to keep. With `keep_recent_days`, the newest are all kept, and the excess
    # halves in each such time.
    keep_negatives: float = Field(1, gt=0, le=1)
    keep_recent_days: NonNegativeFloat = 0

    # How long a conversion may take, and what to do with the rows that are younger.
    conversion_days: float = Field(7, gt=0, le=3650)
    late_conversions: Literal["keep_positives", "drop_open", "ignore"] = "keep_positives"

    # Where a log has no impressions: how many videos are retrieved for a watch, and how many become negatives.
    candidates: PositiveInt = 200
    negatives: PositiveInt = 24


class SegmentSettings(Settings):
    # A feature, such as "region" or "weekend". Each value that has enough training positives gets its own ranker.
    by: str | None = None
    positives: PositiveInt = 10_000
    most: PositiveInt = 8


class TrainSettings(Settings):
    seed: int = Field(0, ge=0, lt=2**31)
    split: SplitSettings = SplitSettings()
    samples: SampleSettings = SampleSettings()
    segments: SegmentSettings = SegmentSettings()
    index: IndexSettings = IndexSettings()
    # Where the log has no impressions: whether the second stage may use which videos are watched near each other.
    co_watch: bool = True
    # The id of a model, or "live": it goes on over the newer samples, its retriever with so many passes over each day.
    resume: str | None = None
    resume_passes: PositiveInt = 2
    resume_ranker: bool = True
    # `name` chooses the model, and the other keys are that model's settings.
    retriever: dict[str, Any] = Field(default_factory=dict)
    ranker: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def of(cls, recorded: Mapping[str, Any]) -> "TrainSettings":
        """From a manifest's `settings`."""
        return cls.parse(_given(recorded))

    def on_source(self, source: str) -> Self:
        return self.model_copy(update={"samples": self.samples.model_copy(update={"source": source})})


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    """None stood for a default, which may since have become a value."""
    return {key: _given(own) if isinstance(own, dict) else own for key, own in settings.items() if own is not None}


def choose(stage: str, models: Mapping[str, type[Model]], values: Mapping[str, Any]) -> Model:
    """The model that a stage's settings name; by default the first."""
    name = values.get("name", next(iter(models)))
    if not isinstance(name, str) or name not in models:
        raise NextwatchError(f"There is no {stage} '{name}'. Choose one of {', '.join(models)}.")
    return models[name].parse({**values, "name": name}, f"{stage}.")
