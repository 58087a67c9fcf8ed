"""The commands. Each imports what it needs when it runs, so that none waits for Feast or torch in vain."""

import os
import sys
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


@app.callback()
def choose_workspace(
    context: typer.Context,
    workspace: Annotated[Path, typer.Option("-C", metavar="DIR", help="The workspace.")] = Path(),
) -> None:
    context.obj = workspace


for command in (
    demo.demo,
    data.init,
    data.import_,
    data.imports,
    data.undo,
    data.status,
    check.check,
    content.embed,
    models.train,
    daily.daily,
    compare.compare,
    evaluate.evaluate,
    evaluate.vectors,
    predictions.recommend,
    predictions.score,
    serve.serve,
    predictions.audit,
    upkeep.rebuild,
    upkeep.erase,
    upkeep.backup,
    upkeep.restore,
):
    app.command(command.__name__.rstrip("_"))(command)
app.add_typer(models.app, name="models")
app.add_typer(experiments.app, name="experiment")
app.add_typer(keys.app, name="keys")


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
