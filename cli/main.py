"""The commands. Each imports what it needs when it runs, so that none waits for Feast or torch in vain."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from nextwatch.cli import (
    check,
    compare,
    content,
    daily,
    data,
    demo,
    evaluate,
    experiments,
    keys,
    models,
    output,
    predictions,
    recommend,
    serve,
    upkeep,
)

_USAGE_ERROR = 2

app = typer.Typer(
    help="A two-stage video recommender on a Feast feature store.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        output.say(f"nextwatch {version('nextwatch')}")
        raise typer.Exit


@app.callback()
def choose_workspace(
    context: typer.Context,
    workspace: Annotated[Path, typer.Option("-C", metavar="DIR", help="The workspace.")] = Path(),
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show it, and exit.")] = False,
) -> None:
    context.obj = workspace


_GROUPS: dict[str, list[Callable[..., None]]] = {
    "Start": [demo.demo, data.init, data.status],
    "Data": [data.import_, data.imports, data.undo, check.check, content.embed],
    "Models": [models.train, daily.daily, compare.compare, evaluate.evaluate, evaluate.vectors],
    "Serving": [recommend.recommend, predictions.score, serve.serve, predictions.audit],
    "Upkeep": [upkeep.rebuild, upkeep.erase, upkeep.backup, upkeep.restore],
}

for group, commands in _GROUPS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=group)(command)
app.add_typer(models.app, name="models", rich_help_panel="Models")
app.add_typer(experiments.app, name="experiment", rich_help_panel="Serving")
app.add_typer(keys.app, name="keys", rich_help_panel="Serving")


def main() -> None:
    output.show_progress()
    try:
        app()
    except SystemExit as exit:
        if exit.code == _USAGE_ERROR and "--json" in sys.argv:
            output.as_json({"error": "The arguments are wrong. Standard error says how, and --help lists them."})
        raise
    except Exception as error:
        if os.environ.get("NEXTWATCH_DEBUG"):
            raise
        output.fail(error, as_json="--json" in sys.argv)
        sys.exit(1)
