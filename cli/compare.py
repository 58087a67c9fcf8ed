"""The command that compares rankers."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nextwatch.cli import options, output

if TYPE_CHECKING:
    from nextwatch.store.models.cards import Comparison, Entry, Figure

_FIGURES_WIDTH = 64
_TABLES = {
    "Order": ("xauc", "pair_loss", "auc", "grouped_auc"),
    "Error": ("rmse", "mae", "log_loss", "predicted_over_actual"),
}


def compare(
    context: typer.Context,
    ranker: Annotated[
        list[str] | None,
        typer.Option("--ranker", "--rankers", metavar="NAME,...", help="By default all, or with variants your own."),
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN,...", help="A variant without these features.")
    ] = None,
    depth: Annotated[list[str] | None, typer.Option(metavar="N,...", help="Variants with N hidden layers.")] = None,
    objective: Annotated[list[str] | None, typer.Option(metavar="NAME,...", help="Variants by objective.")] = None,
    vary: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A variant with this setting.")] = None,
    by: Annotated[str | None, typer.Option(metavar="MEASURE", help="What is plotted, and decides the best.")] = None,
    budget_ms: Annotated[float | None, typer.Option(metavar="MS", help="The latency allowed to the best.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Instead of the workspace's compare.png.")] = None,
    until: options.Until = None,
    set_: options.TrainSettings = None,
    json: options.Json = False,
) -> None:
    """Train rankers on one split, and show their fit beside their cost. No model is registered."""
    workspace, end, train = options.workspace(context), options.moment("--until", until), options.settings(set_)
    varied: dict[str, list[Any]] = {}
    for pair in vary or ():
        for key, value in options.settings([pair], "--vary").items():
            varied.setdefault(key.removeprefix("ranker."), []).append(value)
    choosing = options.given(by=by, budget_ms=budget_ms)
    changes = {"without": without or (), "depths": _items(depth), "objectives": _items(objective), "vary": varied}
    plot = plot or workspace.root / "compare.png"

    from nextwatch import training

    result = training.compare(workspace, _items(ranker), train=train, until=end, plot=plot, **changes, **choosing)
    if json:
        return output.as_json(result.model_dump() | {"plot": plot})
    _show(result)
    return output.say(f"\nThe plot is in {plot}")


def _items(texts: list[str] | None) -> list[str]:
    return [item.strip() for text in texts or () for item in text.split(",")]


def _show(result: Comparison) -> None:
    from nextwatch.training.scorecard import MEASURES

    entries, card = result.entries, result.entries[0].card
    output.paragraph(
        f"Trained on {result.training_rows:,} rows, and tested on {card.rows:,} others by {card.users:,} users. "
        f"± is the 95% interval over users. * marks a paired difference from {entries[0].label}, or for a variant "
        "from its own ranker, whose interval leaves out 0. Another seed can move a small one."
    )
    names, notes = _names(entries)
    if notes:
        output.say("\n".join(["", *notes]))

    def table(title: str, header: list[str], cells: Iterable[list[Any]]) -> None:
        output.table(title, ["", *header], ([name, *own] for name, own in zip(names, cells, strict=True)))

    title = "Fit beside training speed, latency for 500 candidates, and size"
    table(
        title, [MEASURES[result.by].title, "difference", "rows/s", "ms", "MB"], (_costs(e, result.by) for e in entries)
    )
    for title, every in _TABLES.items():
        if given := [name for name in every if any(name in entry.card.fit for entry in entries)]:
            header = [MEASURES[name].title.replace("predicted", "pred.") for name in given]
            table(title, header, ([_cell(e.card.fit.get(n), e.difference.get(n)) for n in given] for e in entries))
    if any(entry.card.calibration for entry in entries):
        header = ["predicted ÷ actual, from the lowest decile to the highest"]
        table("Calibration", header, ([_deciles(entry) or "-"] for entry in entries))
    output.paragraph(
        f"Grouped AUC and pair loss leave out groups with one label: {card.one_label_groups:,} of {card.groups:,}."
    )
    output.paragraph(result.verdict)


def _names(entries: list[Entry]) -> tuple[list[str], list[str]]:
    """Short enough for the terminal, with a variant indented under its ranker; and a note for each that was cut."""
    room = max(shutil.get_terminal_size((120, 24)).columns - _FIGURES_WIDTH, 12)
    names, notes = [], list[str]()
    for entry in entries:
        name = entry.label.replace(f"{entry.against}, ", "  ", 1)
        if len(name) > room:
            notes.append(f"{(mark := f'[{len(notes) + 1}]')} {entry.label}")
            name = f"{name[: room - len(mark) - 1]}…{mark}"
        names.append(name)
    return names, notes


def _costs(entry: Entry, by: str) -> list[Any]:
    cost, gap = entry.card.cost, entry.difference.get(by)
    speed = round(cost.rows_per_second) if cost.rows_per_second else None
    difference = _cell(gap, gap, is_difference=True) if entry.against else ""
    return [_cell(entry.card.fit.get(by)), difference, speed, cost.latency_ms, cost.bytes / 1e6]


def _cell(figure: Figure | None, difference: Figure | None = None, *, is_difference: bool = False) -> str:
    if figure is None:
        return "-"
    sign, digits = "+" * is_difference, (3 if abs(figure.value) < 10 else 1) + is_difference
    if figure.low is None or figure.high is None:
        return f"{figure.value:{sign}.{digits}f}"
    reach = max(figure.high - figure.value, figure.value - figure.low)
    mark = "*" if difference and difference.leaves_out_zero else ""
    return f"{figure.value:{sign}.{digits}f} ±{reach:.{digits}f}{mark}"


def _deciles(entry: Entry) -> str:
    ratios = (part.predicted / part.actual.value if part.actual.value else None for part in entry.card.calibration)
    return " ".join("   -" if ratio is None else f"{ratio:4.{2 if ratio < 9.995 else 0}f}" for ratio in ratios)
