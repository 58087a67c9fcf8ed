"""The HTTP server."""

from typing import Annotated

import typer

from nextwatch.cli import options, output


def serve(
    context: typer.Context,
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(metavar="N", min=1, max=64)] = 1,
    json: options.Json = False,
) -> None:
    """Take live events and answer requests over HTTP, on loopback."""
    from nextwatch.serving.http import server

    workspace = options.workspace(context)
    workspace.online.materialize()
    if json:
        output.as_json({"url": f"http://{server.HOST}:{port}"})
    server.serve(workspace, port, workers)
