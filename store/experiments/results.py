"""What an experiment's report holds."""

from dataclasses import asdict, dataclass
from typing import Any

from nextwatch.store.experiments.statistics import Metric, Verdict
from nextwatch.store.models.cards import Figure


@dataclass(frozen=True)
class ArmResult:
    """The figures are as counted, from each user's entry on. One is None if there is nothing to divide by."""

    name: str
    model: str
    earlier_models: list[str]
    settings: dict[str, Any]
    planned_share: float
    users: int
    users_with_impressions: int
    users_with_watch_time: int
    watch_seconds_per_user: Figure | None
    click_rate: Figure | None


@dataclass(frozen=True)
class Point:
    day: int
    lift: Figure


@dataclass(frozen=True)
class Comparison:
    """With the first arm. A lift of 0.05 is 5% more, after allowing for the users' earlier habits."""

    arm: str
    metric: Metric
    lift: Figure | None
    # The smallest true lift that this look finds four times in five.
    detectable_lift: float | None
    verdict: Verdict
    by_day: list[Point]


@dataclass(frozen=True)
class Split:
    p_value: float
    is_as_planned: bool


@dataclass(frozen=True)
class Report:
    name: str
    started_at: str
    until: str
    is_running: bool
    days: float
    # The chance that a metric's lifts are within their intervals, for every arm and on every day.
    confidence: float
    arms: list[ArmResult]
    comparisons: list[Comparison]
    split: Split
    # Signs that the arms were not counted alike. While there are any, no verdict should be acted on.
    doubts: list[str]
    conclusions: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
