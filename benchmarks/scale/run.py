"""Import, join and materialize at each tenfold size, under a cap on memory.

python -m benchmarks.scale.run [--events N...] [--only NAME...] [--scratch DIR]

The scratch folder keeps each size's files, workspace and figures, and a step that has figures there is not run again.
"""

from pathlib import Path

from benchmarks.harness import processes, report, works
from benchmarks.harness.options import Options
from benchmarks.scale import workload

CAP = 8e9
STEPS = ("importing", "join", "materialize", "compare")
HEADS = ("Events", "Step", "Wall", "CPU", "CPU an event", "Peak memory", "Most disk")


def measure(folder: Path, events: int, step: str) -> dict[str, float]:
    if not (folder / "events").exists():
        workload.write(folder, events)
    if not (folder / "workspace").exists():
        processes.nextwatch("init", folder / "workspace")
    command = [*processes.module("scale.steps"), step]
    return works.kept(folder / f"{step}.json", lambda: works.measure(f"{events:,} {step}", command, folder, CAP))


def main() -> None:
    parser = Options(__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[10**5, 10**6, 10**7, 10**8], metavar="N")
    parser.add_subset("--only", STEPS)
    parser.add_scratch("everything")
    options = parser.parse_args()
    rows = []
    for events in options.events:
        for step in options.only:
            figures = measure(options.scratch / str(events), events, step)
            if "cpu" in figures:
                times = [report.duration(figures[name]) for name in ("seconds", "cpu")]
                sizes = [report.size(figures[name]) for name in ("peak", "disk")]
                rows.append((f"{events:,}", step, *times, f"{figures['cpu'] / events * 1e6:.1f} µs", *sizes))
    report.print_table(rows, HEADS)


if __name__ == "__main__":
    main()
