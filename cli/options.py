"""Options that several commands share."""

from __future__ import annotations

import shlex
import tomllib
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nextwatch.store.errors import NextwatchError

if TYPE_CHECKING:
    from nextwatch.store.ingest import ImportOptions
    from nextwatch.store.workspace import Workspace

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Format = Annotated[str | None, typer.Option(metavar="kuairand|movielens", help="A public data set's layout.")]
Maps = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="OURS=THEIRS", help="Also OURS=THEIRS:UNIT, and event:OURS=THEIRS."),
]
Timezone = Annotated[str | None, typer.Option(metavar="ZONE", help="For times without a zone; else UTC.")]
DateOrder = Annotated[str | None, typer.Option(metavar="day-first|month-first", help="For 03/04/2024.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Use only what was known before.")]
Model = Annotated[str | None, typer.Option(metavar="ID", help="Instead of the live one.")]
TrainSettings = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="As for `train`.")]
OUT = typer.Option(metavar="FILE", help="A .csv, .tsv, .jsonl or .parquet file.")
Engine = Annotated[str | None, typer.Option(metavar="local|ray", help="Instead of the one in the settings.")]


def workspace(context: typer.Context, engine: Engine = None) -> Workspace:
    from nextwatch.store.workspace import Workspace

    return Workspace(context.obj, engine=engine)


def command_in(folder: Path) -> str:
    """How a command on this workspace begins, for a hint that can be pasted."""
    return "nextwatch" if folder == Path() else f"nextwatch -C {shlex.quote(str(folder))}"


def reading(format: Format, maps: Maps, timezone: Timezone, date_order: DateOrder) -> ImportOptions:
    from nextwatch.store.ingest import ImportOptions

    return ImportOptions.parse(given(format=format, mapping=maps, timezone=timezone, date_order=date_order))


def given(**options: Any) -> dict[str, Any]:
    """Without those that were left out, so that their defaults hold."""
    return {name: value for name, value in options.items() if value is not None}


def assignments(option: str, pairs: list[str] | None) -> dict[str, Any]:
    for pair in pairs or ():
        if "=" not in pair:
            raise NextwatchError(f"{option} {pair} has no value. Write it as {option} KEY=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs or ())


def settings(pairs: list[str] | None, option: str = "--set") -> dict[str, Any]:
    return {key: _value(text) for key, text in assignments(option, pairs).items()}


def moment(option: str, text: str | None) -> datetime | None:
    """Read as an imported time is: ISO 8601 or since the epoch, and UTC unless it says otherwise."""
    from nextwatch.store import duck
    from nextwatch.store.ingest import read_pairs

    if text is None:
        return None
    try:
        row = read_pairs(duck.connect(), [{"user_id": "-", "video_id": "-", "timestamp": text}])
        if isinstance(time := row["timestamp"][0].as_py(), datetime):
            return time
    except NextwatchError:
        pass
    raise NextwatchError(f"{option} {text} is not a time. Write it like 2024-03-04 or 2024-03-04T08:00+08:00.")


def _value(text: str) -> Any:
    """As TOML reads it, so that `false` and `[64, 32]` keep their types; else the text itself."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
