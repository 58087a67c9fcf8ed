"""A side of a benchmark is a script that does one work in a folder, and leaves figures.json there."""

import json
import sys
import time
from pathlib import Path

import numpy as np

from harness import processes, report
from harness.timing import Figures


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
