"""The HTTP server."""

from typing import Annotated

import typer

from nextwatch.cli import options, output


def serve(
    context: typer.Context,
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Processes that answer.")] = 1,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs an API key.")] = "127.0.0.1",
    json: options.Json = False,
) -> None:
    """Take live events and answer requests over HTTP."""
    from nextwatch.serving import http

    announce = (lambda url: output.as_json({"url": url})) if json else None
    http.serve(options.workspace(context), port, workers, host, announce)
