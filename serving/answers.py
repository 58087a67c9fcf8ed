"""What a request returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Item:
    video_id: str
    score: float
    expected_watch_seconds: float | None
    sources: tuple[str, ...]
    # With `explain`: what the models read, keyed view:feature.
    features: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__ if name != "features" or self.features is not None}


@dataclass(frozen=True, slots=True)
class Stage:
    """A step of the funnel: how many videos it kept and dropped, and the first few that it dropped."""

    stage: str
    kept: int
    dropped: int
    examples: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(frozen=True, slots=True)
class Recommendation:
    request_id: str
    # None only with `use_own`.
    model: str | None
    items: list[Item]
    # The user's arm, if the request takes part in an experiment.
    arm: str | None = None
    # Asks for the next page. None if there is no more.
    cursor: str | None = None
    # The parts that failed or were slow, and were done without.
    degraded: tuple[str, ...] = ()
    # With `explain`.
    funnel: list[Stage] | None = None
    # How long each stage took.
    seconds: dict[str, float] = field(default_factory=dict, compare=False)
    experiment: str | None = None

    @property
    def use_own(self) -> bool:
        """The user's arm is the caller's own recommender, so there are no items. Only a call with `has_own` gets it."""
        return self.model is None

    def to_dict(self) -> dict[str, Any]:
        return {
            "request_id": self.request_id,
            "model": self.model,
            "experiment": self.experiment,
            "arm": self.arm,
            "use_own": self.use_own,
            "cursor": self.cursor,
            "degraded": list(self.degraded),
            "items": [item.to_dict() for item in self.items],
        } | ({} if self.funnel is None else {"funnel": [stage.to_dict() for stage in self.funnel]})


@dataclass(frozen=True, slots=True)
class Health:
    """The counts are of requests, since the recommender was opened."""

    model: str | None
    # Why the live model, or an arm's, is not being served, if it is not.
    model_error: str | None
    logged: int
    dropped: dict[str, int]
    buffered: int
    # When the stalest of the posteriors in use was updated, in microseconds. None if none is in use.
    learned_at: int | None = None
