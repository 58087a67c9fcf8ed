"""The `[train]` section of the settings. Each model's own are beside it."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import Field, PositiveInt

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.index import IndexSettings
from nextwatch.store.settings import Settings

Model = TypeVar("Model", bound=Settings)


class SplitSettings(Settings):
    """Shares of the watches, in time order. The ranker has what lies between the retriever and validation."""

    retriever: float = Field(0.2, gt=0, le=0.7)
    validation: float = Field(0.07, ge=0, le=0.14)
    test: float = Field(0.07, ge=0, le=0.14)
    # Where the log has no impressions: the share of each user's watches that the ranker and validation have instead.
    last_watches: float = Field(0.15, gt=0, le=0.5)


class SampleSettings(Settings):
    # Each stage learns from at most this many rows, drawn at random.
    max_rows: PositiveInt = 2_000_000
    # A watch with no request id is the outcome of the last impression of its video within this time.
    attribution_seconds: PositiveInt = 3600
    # Where a log has no impressions: how many videos are retrieved for a watch, and how many become negatives.
    candidates: PositiveInt = 200
    negatives: PositiveInt = 24


class TrainSettings(Settings):
    seed: int = Field(0, ge=0, lt=2**31)
    split: SplitSettings = SplitSettings()
    samples: SampleSettings = SampleSettings()
    index: IndexSettings = IndexSettings()
    # Where the log has no impressions: whether the second stage may use which videos are watched near each other.
    co_watch: bool = True
    # The id of a model, or "live": its retriever goes on over the newer watches, with so many passes over each day.
    resume: str | None = None
    resume_passes: PositiveInt = 2
    # `name` chooses the model, and the other keys are that model's settings.
    retriever: dict[str, Any] = Field(default_factory=dict)
    ranker: dict[str, Any] = Field(default_factory=dict)


def choose(stage: str, models: Mapping[str, type[Model]], values: Mapping[str, Any]) -> Model:
    """The model that a stage's settings name; by default the first."""
    name = values.get("name", next(iter(models)))
    if not isinstance(name, str) or name not in models:
        raise NextwatchError(f"There is no {stage} '{name}'. Choose one of {', '.join(models)}.")
    return models[name].parse({**values, "name": name}, f"{stage}.")
