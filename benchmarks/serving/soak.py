"""Mixed load on a server while its model is swapped: errors, latency, memory, and then the audit.

python -m benchmarks.serving.soak WORKSPACE [--minutes N] [--rate N] [--workers N]

It works on a copy of the workspace. It exits with 1 on any error, wrong answer, lost event or mismatch, and if the
answers came from one model or none was audited.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.harness import api, processes
from benchmarks.harness.options import Options
from benchmarks.harness.report import duration, print_table
from benchmarks.serving.visitors import Crowd
from nextwatch.serving import audit
from nextwatch.store import census
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.workspace import Workspace


def soak(workspace: Workspace, options: argparse.Namespace) -> bool:
    models = ModelRegistry(workspace)
    swaps = cycle([options.other or models.register(models.load()).id, models.live_id()])
    workspace.online.materialize()
    crowd, events_before = Crowd(workspace), census.count(workspace)["events"]
    steps, memory = round(options.minutes * 60 / options.swap_seconds), []
    serve = [*processes.NEXTWATCH, "serve", "--json", "--workers", options.workers, "--port"]
    with api.serving(serve, workspace.root) as server, crowd.visiting(server.client, options.rate):
        began = time.monotonic()
        for step in range(steps):
            if step:
                processes.nextwatch("-C", workspace.root, "models", "promote", next(swaps))
            time.sleep(max(began + (step + 1) * options.swap_seconds - time.monotonic(), 0))
            seconds = time.monotonic() - began
            memory.append((f"{seconds:.0f}", *(f"{megabytes(server, role):.0f}" for role in ("worker", "writer"))))
            print(f"{seconds:.0f} s: {len(crowd.errors)} errors", file=sys.stderr)

    lost = events_before + sum(crowd.accepted) - census.count(workspace)["events"]
    print_latencies(crowd)
    print_table(memory, ("After (s)", "Workers (MiB)", "Writer (MiB)"))
    complaints = Counter(line["message"] for line in lines_of(server.log) if line.get("level", "info") != "info")
    print(f"Answers: {len(crowd.models) / seconds:.0f} a second, by model {dict(Counter(crowd.models))}")
    print(f"Promotions: {steps - 1}\nErrors: {len(crowd.errors)} {dict(Counter(crowd.errors).most_common(5))}")
    print(f"Parts done without: {dict(Counter(crowd.degraded))}\nWarnings and errors in the log: {dict(complaints)}")
    print(f"Events: {sum(crowd.accepted):,} acknowledged, {lost} lost", flush=True)
    print(f"Audit: {(audited := audit(workspace))}")
    was_tried = (steps == 1 or len(set(crowd.models)) > 1) and audited.values > 0
    return was_tried and not (crowd.errors or lost or audited.mismatches or audited.dropped)


def print_latencies(crowd: Crowd) -> None:
    rows = (
        (kind, f"{len(seconds):,}", *map(duration, np.percentile(seconds, [50, 99, 100])))
        for kind, seconds in sorted(crowd.seconds.items())
    )
    print_table(rows, ("Call", "Count", "p50", "p99", "Slowest"))


def lines_of(log: Path) -> list[dict]:
    """A native library may write a line that is not JSON."""
    lines = log.read_text().split("\n")[:-1]
    return [json.loads(line) if line.startswith("{") else {"level": "error", "message": line} for line in lines]


def megabytes(server: api.Server, role: str) -> float:
    pids = {line["child"] for line in lines_of(server.log) if "child" in line and line["role"] == role}
    return sum(api.own_bytes(child) for child in server.process.children() if child.pid in pids) / 2**20


def main() -> None:
    parser = Options(__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_number("--minutes", 10.0)
    parser.add_number("--rate", 50.0, "reads a second")
    parser.add_number("--workers", 1)
    parser.add_number("--swap-seconds", 30.0)
    parser.add_argument("--other", metavar="ID", help="the model to swap with; by default a copy of the live one")
    options = parser.parse_args()
    if Workspace(options.workspace).database.dialect.name != "sqlite":
        parser.error("a copy of this workspace would write to its PostgreSQL database. Use one on SQLite.")
    with tempfile.TemporaryDirectory() as folder:
        left_out = shutil.ignore_patterns("keys.json", "requests")
        copy = shutil.copytree(options.workspace, Path(folder, "workspace"), ignore=left_out)
        sys.exit(0 if soak(Workspace(copy), options) else 1)


if __name__ == "__main__":
    main()
