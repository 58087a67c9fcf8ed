"""What is on record of a ranker's fit and cost: in its manifest, and in the workspace's last comparison."""

from pathlib import Path
from typing import Any

from pydantic.dataclasses import dataclass

from nextwatch.store import files
from nextwatch.store.specs import Spec

_COMPARISON = "comparison.json"


@dataclass(frozen=True)
class Figure:
    """A value with its interval over users. An end that there are too few rows to give is None."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def leaves_out_zero(self) -> bool:
        return (self.low is not None and self.low > 0) or (self.high is not None and self.high < 0)


class CalibrationBin(Spec):
    rows: int
    predicted: float
    actual: Figure


class Cost(Spec):
    """As measured on the machine that trained it."""

    rows_per_second: float | None
    # From features to scores for 500 candidates, on one thread.
    latency_ms: float
    bytes: int


class Card(Spec):
    """`fit` and `calibration` are of held-out impressions, with 95% intervals, and empty where there are none."""

    rows: int = 0
    users: int = 0
    groups: int = 0
    one_label_groups: int = 0
    fit: dict[str, Figure] = {}
    calibration: list[CalibrationBin] = []
    cost: Cost
    # Why `auto` chose this ranker.
    choice: str | None = None


class Entry(Spec):
    """One ranker of a comparison. `card` is of the test period, and `difference` is its fit less that of the
    entry labelled `against`: the first or, for a variant, its own ranker.
    """

    label: str
    settings: dict[str, Any]
    card: Card
    against: str | None = None
    difference: dict[str, Figure]
    validation: dict[str, Figure]


class Comparison(Spec):
    created_at: int
    predicts_seconds: bool
    training_rows: int
    # The measure that `best`, a label, was chosen by: on validation, among those within the budget. None if none is.
    by: str
    budget_ms: float
    best: str | None
    verdict: str = ""
    entries: list[Entry]

    def save(self, data: Path) -> None:
        files.write(data / _COMPARISON, self.model_dump_json(indent=1))

    @classmethod
    def last(cls, data: Path) -> "Comparison | None":
        """From a workspace's `data` folder."""
        path = data / _COMPARISON
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None
