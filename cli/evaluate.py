"""Commands that judge a model, and export its vectors."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nextwatch.cli import options, output

if TYPE_CHECKING:
    from nextwatch.training.evaluation import Evaluation
    from nextwatch.training.metrics import Estimate

_SLICES = {
    "all": "All videos",
    "head": "The head: the videos that had half of the watches in training",
    "tail": "The tail: the other videos with watches in training",
    "new": "New videos: those with no watch in training",
}


def evaluate(
    context: typer.Context,
    on: Annotated[
        Literal["last", "later"] | None,
        typer.Option(help="Each user's last watch, by training again without it; or what came after the model."),
    ] = None,
    k: Annotated[int | None, typer.Option("-k", metavar="N", help="How many videos a list has.")] = None,
    model: options.Model = None,
    set_: options.TrainSettings = None,
    candidates: Annotated[int | None, typer.Option(metavar="N", help="How many the ranker reorders.")] = None,
    watches: Annotated[int | None, typer.Option(metavar="N", help="Judge at most this many.")] = None,
    json: options.Json = False,
) -> None:
    """Recall, NDCG and MAP over the whole catalogue, on watches that the model did not learn from."""
    workspace, train = options.workspace(context), options.settings(set_)
    given = options.given(on=on, k=k, candidates=candidates, watches=watches)

    from nextwatch import training

    result = training.evaluate(workspace, model, train=train, **given)
    return output.as_json(asdict(result)) if json else _show(result)


def _show(result: Evaluation) -> None:
    judged = f"Model {result.model}, on the watches that came after it" if result.model else "Each user's last watch"
    output.say(f"{judged}. Retriever {result.retriever}, ranker {result.ranker}. Intervals are 95%, over users.")
    header = ["", *(f"{name}@{result.k}" for name in ("recall", "ndcg", "map")), "ndcg over the row above"]
    for name, part in result.slices.items():
        rows = (
            [system.replace("_", " "), *map(_cell, [*own.values(), part.ndcg_gain.get(system)])]
            for system, own in part.metrics.items()
        )
        output.table(f"{_SLICES[name]} ({part.watches:,} watches by {part.users:,} users)", header, rows)
    shares = ", ".join(f"{system.replace('_', ' ')} {share:.1%}" for system, share in result.coverage.items())
    output.say(f"\nCoverage of the {result.videos:,} videos: {shares}.")


def _cell(estimate: Estimate | None) -> str:
    return f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})" if estimate else ""


def vectors(
    context: typer.Context,
    of: Annotated[Literal["videos", "users"], typer.Argument(metavar="videos|users")],
    out: Annotated[Path, options.OUT],
    model: options.Model = None,
    json: options.Json = False,
) -> None:
    """Export the retriever's vectors. A user's times a video's is the video's retrieval score."""
    from nextwatch.cli import export
    from nextwatch.training.vectors import user_vectors, video_vectors

    export.check(out)
    table = (video_vectors if of == "videos" else user_vectors)(options.workspace(context), model)
    export.deliver(table, out, json)
