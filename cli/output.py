"""What commands print: results on standard output, and progress and failures on standard error."""

import json
import logging
import re
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from nextwatch.store.errors import NextwatchError

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")

_TITLES = {
    "next_watch": "Placing each user's next watch among all videos, in the test period",
    "watch_time": "Predicting the watch time of impressions, in the test period",
    "truth": "The true worth of each user's top five, which only a simulator knows",
    "clicks": "Predicting the clicks on impressions, in the test period",
}


def show_progress() -> None:
    logger = logging.getLogger("nextwatch")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    logger.setLevel(logging.DEBUG if sys.stderr.isatty() else logging.INFO)
    logger.propagate = False


def as_json(result: Mapping[str, Any]) -> None:
    from pydantic_core import to_json

    print(to_json(result, inf_nan_mode="null").decode(), flush=True)


def say(text: str) -> None:
    print(_plain(text))


def paragraph(text: str) -> None:
    say("\n" + textwrap.fill(text, 80))


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    rows = list(rows)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(header):
        is_number = any(isinstance(row[place], int | float) for row in rows)
        grid.add_column(name, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(cell, row))
    say(f"\n{title}\n")
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160).print(grid)


def metrics(tables: Mapping[str, Mapping[str, Mapping[str, float | None]]]) -> None:
    for name, rows in tables.items():
        if rows:
            header = ["", *next(iter(rows.values()))]
            table(
                _TITLES[name],
                header,
                ([who.replace("_", " "), *values.values()] for who, values in rows.items()),
            )


def fail(error: Exception, *, as_json: bool) -> None:
    if isinstance(error, NextwatchError):
        message = str(error)
    elif isinstance(error, OSError):
        message = f"{error}. Check the path, its permissions and the free space."
    elif str(error).startswith("Out of Memory Error"):
        message = f"{str(error).splitlines()[0]}. Raise `[store] memory_gb` in nextwatch.toml, or free disk space."
    else:
        message = f"{type(error).__name__}: {error}\nThis was not expected. NEXTWATCH_DEBUG=1 shows where it happened."
    print(_plain(f"Error: {message}"), file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}))


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 100 else f"{value:,.0f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else _plain(str(value))


def _plain(text: str) -> str:
    """Users' text must not drive the terminal."""
    return _CONTROL.sub(" ", text)
