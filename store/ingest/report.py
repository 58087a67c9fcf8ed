"""What an import tells its caller."""

from dataclasses import dataclass, field
from pathlib import Path


def place(file: str | None, line: int) -> str:
    return f"{file}, line {line}" if file else f"Row {line}"


@dataclass(frozen=True)
class RowError:
    """`line` counts from 1 in a file (rows, in Parquet). In memory it is the index, and `file` is None."""

    file: str | None
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{place(self.file, self.line)}: {self.reason}"


@dataclass(frozen=True)
class ImportReport:
    """The three counts add up to the rows read.

    `errors` has every rejected row of a live batch, and otherwise the first few. `rejects` keeps them
    all for repair. `position` is the commit, or None if nothing was stored.
    """

    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    errors: list[RowError] = field(default_factory=list)
    rejects: Path | None = None
    position: int | None = None
    notes: list[str] = field(default_factory=list)
    # Of a live batch only: which rows were duplicates.
    duplicate_rows: list[int] = field(default_factory=list)
