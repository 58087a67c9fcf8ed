"""The command that turns titles and thumbnails into vectors."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from nextwatch.cli import options, output
from nextwatch.store.errors import Unavailable

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.25


def embed(
    context: typer.Context,
    source: Annotated[Literal["titles", "thumbnails"], typer.Argument(metavar="[titles|thumbnails]")] = "titles",
    model: Annotated[str | None, typer.Option(metavar="NAME|DIR", help="On Hugging Face, or in a folder.")] = None,
    folder: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the thumbnails' files are.")] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="Else title_vector or thumbnail_vector.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on as videos arrive, until interrupted.")] = False,
    json: options.Json = False,
) -> None:
    """Give videos vectors from their titles or thumbnails, by a pretrained model."""
    workspace = options.workspace(context)

    from nextwatch.training.embedding import Embedder, EmbedReport

    embedder = Embedder(workspace, source, model=model, column=column, folder=folder)
    done = embedder.catch_up()
    if follow:
        logger.info("Following the catalogue")
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(_POLL_SECONDS)
                try:
                    more = embedder.catch_up()
                    done = EmbedReport(done.embedded + more.embedded, done.unreadable + more.unreadable)
                except Unavailable as error:
                    logger.warning("%s", error)
    if json:
        return output.as_json({"column": embedder.column, "model": embedder.model, **vars(done)})
    if done.unreadable:
        output.say(f"{done.unreadable:,} thumbnails are not JPEG, PNG, WebP or GIF files inside {folder}.")
    return output.say(f"Wrote {done.embedded:,} vectors to {embedder.column}.")
