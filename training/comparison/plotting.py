"""A comparison as a picture: fit against latency, and against training speed."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from nextwatch.store import files
from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.cards import Comparison, Entry
from nextwatch.training.scorecard import MEASURES

_FORMATS = ("png", "svg", "pdf")
_INK, _BEST, _FAINT = "#1f5fa8", "#c8500a", "#8a8f98"
# Where a label is tried, in points from its dot: nearest first.
_OFFSETS = [(7, 0), (-7, 0)]
_OFFSETS += [(side * 16, way * rise) for rise in range(11, 70, 11) for way in (-1, 1) for side in (1, -1)]


def check(path: Path) -> None:
    if path.suffix[1:].lower() not in _FORMATS:
        raise NextwatchError(f"A plot cannot be written as {path.name}. End the name in .png, .svg or .pdf.")


def draw(comparison: Comparison, path: Path) -> None:
    """A bar is the paired interval of an entry's difference, so it can be read against that entry's reference."""
    check(path)
    measure = MEASURES[comparison.by]
    entries = [entry for entry in comparison.entries if comparison.by in entry.card.fit]
    figure = Figure(figsize=(12, 5.2), dpi=130, layout="constrained")
    FigureCanvasAgg(figure)
    serving, training = figure.subplots(1, 2, sharey=True)
    figure.suptitle("Fit on the test rows against cost", fontweight="bold")
    note = "Bars: 95% paired intervals over users, against the first ranker, or for a variant against its own ranker."
    figure.supxlabel(f"{note} Orange: the best on validation within the budget.", fontsize=9, color="#555")
    serving.set(xlabel="Latency for 500 candidates, ms (less is better)")
    serving.set(ylabel=f"{measure.title} ({'more' if measure.direction > 0 else 'less'} is better)")
    training.set(xlabel="Training rows a second (more is better)")

    latencies = [(entry, entry.card.cost.latency_ms) for entry in entries]
    speeds = [(entry, speed) for entry in entries if (speed := entry.card.cost.rows_per_second)]
    panels = (serving, latencies), (training, speeds)
    for axes, points in panels:
        _dots(axes, points, comparison)
    if comparison.budget_ms < serving.get_xlim()[1]:
        serving.axvline(comparison.budget_ms, color=_FAINT, linestyle=":")
        serving.text(comparison.budget_ms, 0.02, " budget", color="#555", transform=serving.get_xaxis_transform())
    # Labels are placed by their extents, which hold only once the layout is settled.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes, points in panels:
        _label(axes, [(_wrapped(entry.label), x, entry.card.fit[comparison.by].value) for entry, x in points])
    with files.atomic(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower())


def _wrapped(label: str) -> str:
    return textwrap.fill(re.sub(r",(?=\D)\s*", ", ", label), 26)


def _dots(axes: Axes, points: Sequence[tuple[Entry, float]], comparison: Comparison) -> None:
    for entry, x in points:
        value, colour = entry.card.fit[comparison.by].value, _BEST if entry.label == comparison.best else _INK
        axes.plot(x, value, "o", color=colour, zorder=3)
        if entry.against is None:
            axes.axhline(value, color=_FAINT, linestyle="--", linewidth=0.8)
        elif (gap := entry.difference.get(comparison.by)) and gap.low is not None and gap.high is not None:
            axes.vlines(x, value + gap.low - gap.value, value + gap.high - gap.value, color=colour, alpha=0.35)
    places = [x for _, x in points] or [1]
    axes.set(xscale="log", xlim=(min(places) / 1.5, max(places) * 1.5))
    axes.xaxis.set_major_locator(
        ticker.LogLocator(subs=(1, 2, 5) if max(places) > 6 * min(places) else (1, 1.5, 2, 3, 5, 7))
    )
    axes.xaxis.set_major_formatter(
        lambda x, _: f"{x / 1e6:g}M" if x >= 1e6 else f"{x / 1e3:g}k" if x >= 1e3 else f"{x:g}"
    )
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.margins(y=0.12)
    axes.grid(alpha=0.2)
    axes.spines[["top", "right"]].set_visible(False)


def _label(axes: Axes, points: Sequence[tuple[str, float, float]]) -> None:
    """Each goes to the first offset at which it is inside the panel and covers the fewest dots and labels."""
    taken = [Bbox([axes.transData.transform((x, y))] * 2).padded(6) for _, x, y in points]
    for text, x, y in points:
        style: dict[str, Any] = {"textcoords": "offset points", "va": "center", "fontsize": 9, "parse_math": False}
        trials = [axes.annotate(text, (x, y), at, ha="left" if at[0] > 0 else "right", **style) for at in _OFFSETS]
        boxes = [trial.get_window_extent() for trial in trials]
        faults = [box.count_overlaps(taken) + 2 * (axes.bbox.count_contains(box.corners()) < 4) for box in boxes]
        best = faults.index(min(faults))
        taken.append(boxes[best].padded(3))
        for trial in trials[:best] + trials[best + 1 :]:
            trial.remove()
        if _OFFSETS[best][1]:
            line = {"arrowstyle": "-", "color": _FAINT, "linewidth": 0.7, "shrinkA": 0}
            axes.annotate("", (x, y), _OFFSETS[best], textcoords="offset points", arrowprops=line)
