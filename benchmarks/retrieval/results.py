"""Each run leaves one JSON file in the scratch folder, and is not made again while that is there."""

import json
import re
from pathlib import Path


def path(scratch: Path, name: str, system: str, run: str | int) -> Path:
    return scratch / name / f"{system}-{run}.json"


def read(scratch: Path, name: str, system: str, run: str | int) -> dict:
    return json.loads(path(scratch, name, system, run).read_text())


def write(scratch: Path, name: str, system: str, run: str | int, result: dict) -> None:
    """With the most memory that this process has had resident."""
    peak = 1024 * int(re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[1])
    path(scratch, name, system, run).write_text(json.dumps(result | {"peak": peak}))
