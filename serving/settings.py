"""The `[serve]` section of the settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from nextwatch.serving.bayes.settings import BayesSettings
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.settings import Settings, overlaid
from nextwatch.store.workspace import Workspace

MAX_K = 1000
MAX_CANDIDATES = 10_000

# A process has these once, so the arms of an experiment cannot differ in them.
_OF_THE_PROCESS = ("features", "log_days", "http")


class Quotas(Settings):
    """Each source's weight among the candidates. What one cannot fill goes to the others."""

    model: PositiveFloat = 70
    similar: NonNegativeFloat = 10
    trending: NonNegativeFloat = 10
    fresh: NonNegativeFloat = 10


class SelectionSettings(Settings):
    """A video that has all of a quality counts as if its score were e to the power of that weight times as high."""

    # On one page, while other channels have candidates. 0 is no cap.
    max_per_channel: NonNegativeInt = 3
    diversity: NonNegativeFloat = 0
    novelty: NonNegativeFloat = 0
    freshness: NonNegativeFloat = 0
    freshness_half_life_hours: PositiveFloat = 48


class SourceFeatures(Settings):
    """Which features the sources read. One of these defaults that is not declared is done without."""

    history: str = "watched_ids"
    language: str = "profile_language"
    # Counts by video. Each breaks the ties of the one before.
    trending: tuple[str, ...] = ("video_watches_1d", "video_watches_30d", "video_watches")

    def check(self, definitions: Definitions) -> None:
        for key in self.model_fields_set:
            for feature in self.trending if key == "trending" else [getattr(self, key)]:
                definitions.resolve(feature)


class ServeSettings(Settings):
    # How many videos retrieval hands to the ranker: for the home feed, and for videos like a given one.
    candidates: int = Field(500, ge=1, le=MAX_CANDIDATES)
    related_candidates: int = Field(40, ge=1, le=MAX_CANDIDATES)
    quotas: Quotas = Quotas()
    selection: SelectionSettings = SelectionSettings()
    bayes: BayesSettings = BayesSettings()
    features: SourceFeatures = SourceFeatures()
    # A server answers within this time, from what is left if need be.
    deadline_ms: PositiveInt = 500
    # The feature log's days are deleted after this many.
    log_days: PositiveInt = 30
    # The HTTP server's own settings.
    http: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def of(cls, workspace: Workspace, overrides: Mapping[str, Any] | None = None) -> Self:
        return cls.parse(workspace.settings("serve", overrides), "serve.")

    def for_arm(self, overrides: Mapping[str, Any]) -> Self:
        for key in overrides:
            if key.partition(".")[0] in _OF_THE_PROCESS:
                raise NextwatchError(f"Setting {key} is the same for a whole server, and cannot differ by arm.")
        return self.parse(overlaid(self.model_dump(exclude_unset=True), overrides), "serve.")
