"""Import, join and materialize at each tenfold size, under a cap on memory.

python benchmarks/scale/run.py FOLDER [--events N...] [--steps NAME...]

FOLDER keeps each size's files, workspace and figures, and a step that has figures there is not run again.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import workload
from harness import report, works

CAP = 8e9
STEPS = ("importing", "join", "materialize", "compare")
HEADS = ("Events", "Step", "Wall", "CPU", "CPU an event", "Peak memory", "Most disk")


def measure(folder: Path, events: int, step: str) -> dict[str, float]:
    if not (folder / "events").exists():
        workload.write(folder, events)
    if not (folder / "workspace").exists():
        subprocess.run([sys.executable, "-m", "nextwatch.cli", "init", folder / "workspace"], check=True, stdout=2)
    if not (kept := folder / f"{step}.json").exists():
        command = [sys.executable, Path(__file__).resolve().with_name("ours.py"), step]
        kept.write_text(json.dumps(works.measure(f"{events:,} {step}", command, folder, CAP)))
    return json.loads(kept.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, nargs="+", default=[10**5, 10**6, 10**7, 10**8])
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    arguments = parser.parse_args()
    rows = []
    for events in arguments.events:
        for step in arguments.steps:
            figures = measure(arguments.folder.resolve() / str(events), events, step)
            if "cpu" in figures:
                times = [report.duration(figures[name]) for name in ("seconds", "cpu")]
                sizes = [report.size(figures[name]) for name in ("peak", "disk")]
                rows.append((f"{events:,}", step, *times, f"{figures['cpu'] / events * 1e6:.1f} µs", *sizes))
    report.print_table(rows, HEADS)


if __name__ == "__main__":
    main()
