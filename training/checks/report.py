"""What the checks measure and find. Dates are ISO 8601, in UTC."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from nextwatch.store import checked

EXAMPLES = 3


@dataclass(frozen=True)
class Finding:
    """A problem would spoil a model trained on this data. A warning is worth a look."""

    check: str
    severity: Literal["warning", "problem"]
    message: str
    remedy: str
    names_users: bool = field(default=False, compare=False)

    def without_users(self) -> checked.Finding:
        message = None if self.names_users else self.message
        return checked.Finding(check=self.check, severity=self.severity, message=message, remedy=self.remedy)


@dataclass(frozen=True)
class Day:
    """`watches` are those past the threshold. A day is partial if the log starts or ends within it."""

    date: str
    events: int = 0
    users: int = 0
    impressions: int = 0
    clicks: int = 0
    watches: int = 0
    partial: bool = False


@dataclass(frozen=True)
class Tally:
    """How many rows a check caught, of those it applies to. `spoiled_days` are those where it caught most."""

    check: str
    rows: int
    of: int
    spoiled_days: tuple[str, ...]
    examples: tuple[str, ...]


@dataclass(frozen=True)
class Coverage:
    """The share of sampled rows that have a value; None for a fitted feature while no model is live."""

    feature: str
    share: float | None
    constant: bool


@dataclass(frozen=True)
class Drift:
    """A label's or feature's worst day: its population stability index, less what chance could explain."""

    name: str
    date: str
    psi: float
    by_day: dict[str, float]


@dataclass(frozen=True)
class CheckReport:
    """Drift is listed largest first, and problems come before warnings."""

    days: tuple[Day, ...] = ()
    tallies: tuple[Tally, ...] = ()
    delay_seconds: dict[str, float] = field(default_factory=dict)
    coverage: tuple[Coverage, ...] = ()
    drift: tuple[Drift, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "problem"]


def some(items: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    return ", ".join(items[:EXAMPLES]) + f" and {len(items) - EXAMPLES:,} more" * (len(items) > EXAMPLES)
