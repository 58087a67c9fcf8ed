"""No test runs a benchmark, so this at least finds one whose imports a change has broken."""

import importlib
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
# These need a peer's libraries or its working folder.
LEFT_OUT = ("ranking/peers.py", "retrieval/peers.py", "serving/stock*.py")
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("benchmarks/*/*.py"))
    if not any(map(path.match, LEFT_OUT))
]


def test_they_import(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    assert MODULES
    for module in MODULES:
        importlib.import_module(module)


def test_the_resilience_spy_finds_what_it_wraps(monkeypatch):
    """As a `sitecustomize` its failure is only printed, and the benchmark would wait for good."""
    monkeypatch.setenv("RESILIENCE_TRAINS", "yes")
    subprocess.run([sys.executable, ROOT / "benchmarks/resilience/spy/sitecustomize.py"], check=True)
