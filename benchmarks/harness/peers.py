"""The environments that the peers run in."""

import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.harness.processes import ROOT

# glibc would hand each large tensor back to the system, and the next step would fault it in again.
KEEP_MEMORY = ("MALLOC_MMAP_THRESHOLD_=4000000000", "MALLOC_TRIM_THRESHOLD_=4000000000")


@cache
def python(benchmark: str) -> Path:
    """Of an environment that has that folder's requirements.txt, and not nextwatch."""
    folder, requirements = ROOT / "build" / f"{benchmark}-peers", ROOT / "benchmarks" / benchmark / "requirements.txt"
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "-q", "-r", requirements], check=True)
    return folder / "bin" / "python"
