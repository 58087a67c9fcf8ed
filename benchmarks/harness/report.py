"""Rows of the table that a benchmark prints."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from benchmarks.harness.timing import Figures, peak_bytes

Row = tuple[str, ...]


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def size(count: float) -> str:
    return f"{count / 1e9:.2f} GB"


def interval(estimate: Any, form: str) -> str:
    """Of anything with a `value`, a `low` and a `high`. `form` is a format such as `+.1%`."""
    return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def compared(
    work: str,
    ours: float,
    theirs: float,
    target: float | None = None,
    show: Callable[[float], str] = duration,
    more_is_better: bool = False,
) -> Row:
    ratio = ours / theirs if more_is_better else theirs / ours
    goal = (f"{target}x", verdict(ratio >= target)) if target else ("", "")
    return work, show(ours), show(theirs), f"{ratio:.1f}x", *goal


def alone(work: str, figure: str, target: str = "", met: bool = False) -> Row:
    return work, figure, "", "", target, verdict(met) if target else ""


def print_table(rows: Iterable[Row], heads: Sequence[str]) -> None:
    for row in [heads, ("---",) * len(heads), *rows]:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def print_comparison(rows: Iterable[Row], peer: str) -> None:
    print_table(rows, ("Work", "nextwatch", peer, "Ratio", "Target", "Met"))


def print_cost() -> None:
    print(f"This process took {time.process_time():.0f} CPU seconds, and {size(peak_bytes())} at most.")


def progress(start: float, work: str, figures: Figures) -> None:
    """`start` is by `time.monotonic`."""
    shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
    print(f"[{time.monotonic() - start:3.0f} s] {work} {shown}", file=sys.stderr)


def verdict(met: bool) -> str:
    return "yes" if met else "**no**"
