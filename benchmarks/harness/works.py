"""A side of a benchmark is a module that does one work in a folder, and leaves figures.json there."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import processes, report
from benchmarks.harness.timing import Figures


class Works:
    """The command line names a method, and then gives the constructor's arguments."""

    @classmethod
    def main(cls) -> None:
        work, *arguments = sys.argv[1:]
        Path("figures.json").write_text(json.dumps(getattr(cls(*arguments), work)() or {}))


def measure(title: str, command: processes.Command, folder: Path, cap: float = np.inf) -> Figures:
    start = time.monotonic()
    processes.watch(command, folder, cap)
    figures = json.loads((folder / "figures.json").read_text())
    report.progress(start, title, figures)
    return figures


def kept(path: Path, work: Callable[[], Any]) -> Any:
    """The work's result, as JSON. It is not done again while the file is there, whatever code has changed."""
    if not path.exists():
        result = work()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())
