"""Each run leaves one JSON file in the scratch folder, and is not made again while that is there."""

import json
from pathlib import Path

from benchmarks.harness.timing import peak_bytes


def path(scratch: Path, name: str, system: str, run: str | int) -> Path:
    return scratch / name / f"{system}-{run}.json"


def read(scratch: Path, name: str, system: str, run: str | int) -> dict:
    return json.loads(path(scratch, name, system, run).read_text())


def write(scratch: Path, name: str, system: str, run: str | int, result: dict) -> None:
    """With the most memory that this process has had resident."""
    path(scratch, name, system, run).write_text(json.dumps(result | {"peak": peak_bytes()}))
