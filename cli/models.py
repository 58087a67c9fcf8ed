"""Commands that train models and choose the live one."""

from __future__ import annotations

import logging
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nextwatch.cli import options, output
from nextwatch.store import clock

if TYPE_CHECKING:
    from nextwatch.store.models.bundle import Manifest
    from nextwatch.store.models.registry import ModelRegistry

logger = logging.getLogger(__name__)

app = typer.Typer(help="List the trained models, and choose the live one.", no_args_is_help=True)


def train(
    context: typer.Context,
    retriever: Annotated[str | None, typer.Option(metavar="NAME", help="youtube, two_tower or popular.")] = None,
    ranker: Annotated[str | None, typer.Option(metavar="NAME", help="Such as dcn, auto or none.")] = None,
    until: options.Until = None,
    set_: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting.")] = None,
    promote: Annotated[bool, typer.Option("--promote", help="Replace the live model.")] = False,
    engine: options.Engine = None,
    json: options.Json = False,
) -> None:
    """Fit, evaluate and register a model. The first one goes live."""
    workspace, end = options.workspace(context, engine), options.moment("--until", until)
    settings = options.settings(set_)
    settings |= {key: name for key, name in (("retriever.name", retriever), ("ranker.name", ranker)) if name}

    from nextwatch import training

    manifest = training.train(workspace, settings, until=end, promote=promote)
    summary = _summary(manifest, _registry(context).live_id())
    if json:
        return output.as_json(summary)
    _measures(manifest)
    promoting = f"{options.command_in(context.obj)} models promote {manifest.id}"
    state = "is live" if summary["live"] else f"is not live yet: `{promoting}`"
    return output.say(f"\nModel {manifest.id} {state}.")


@app.command("list")
def list_(context: typer.Context, json: options.Json = False) -> None:
    """Show every model, oldest first."""
    registry = _registry(context)
    models = [_summary(manifest, registry.live_id()) for manifest in registry.manifests()]
    if json:
        return output.as_json({"models": models, "previous": registry.previous_id()})
    marks = {registry.previous_id(): "live before", registry.live_id(): "live"}
    header = ["model", "created_at", "retriever", "ranker"]
    return output.table("Models", [*header, ""], ([*map(m.get, header), marks.get(m["model"], "")] for m in models))


@app.command()
def show(context: typer.Context, model: str, json: options.Json = False) -> None:
    """Show a model's metrics, index and features."""
    registry = _registry(context)
    manifest = registry.manifest(model)
    if json:
        details = {"settings": manifest.settings, "index": manifest.index.model_dump()}
        return output.as_json(_summary(manifest, registry.live_id()) | details)
    _measures(manifest)
    efforts = {"users": manifest.index.users, "similar videos": manifest.index.similar}
    recalls = (f"recall@{effort.count} {effort.recall:.3f} for {whom}" for whom, effort in efforts.items() if effort)
    output.say("; ".join([f"\nIndex: {manifest.index.kind}", *recalls]))
    return output.table("What it reads", ["feature"], ([manifest.definitions.ref(f)] for f in manifest.features))


@app.command("promote")
def promote_(context: typer.Context, model: str, json: options.Json = False) -> None:
    """Make a model live."""
    _registry(context).promote(model)
    _mention_experiment(context)
    return output.as_json({"model": model}) if json else output.say(f"Model {model} is live.")


@app.command()
def rollback(context: typer.Context, json: options.Json = False) -> None:
    """Go back to the model that was live before. Run it again to go further back."""
    model = _registry(context).rollback()
    _mention_experiment(context)
    return output.as_json({"model": model}) if json else output.say(f"Model {model} is live again.")


@app.command()
def prune(
    context: typer.Context,
    keep: Annotated[int, typer.Option(metavar="N", min=0, help="How many of the newest stay.")] = 5,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and delete nothing.")] = False,
    json: options.Json = False,
) -> None:
    """Delete old models, but never the live one, an arm's, or the one that `rollback` goes back to."""
    pruned = _registry(context).prune(keep, dry_run=dry_run)
    if json:
        return output.as_json(asdict(pruned) | {"dry_run": dry_run})
    if not pruned.bytes:
        return output.say("There is nothing to prune.")
    what = f"Models: {', '.join(pruned.models) or 'none'}. Fits: {len(pruned.fits)}."
    return output.say(f"{'Would delete' if dry_run else 'Deleted'} {pruned.bytes / 1e6:,.1f} MB. {what}")


@app.command()
def retire(context: typer.Context, json: options.Json = False) -> None:
    """Leave no model live, so that any feature can be redefined."""
    _registry(context).retire()
    return output.as_json({"model": None}) if json else output.say("No model is live.")


def _mention_experiment(context: typer.Context) -> None:
    from nextwatch.store.experiments import design

    if experiment := design.running(options.workspace(context).database):
        logger.warning("The users in %s keep their arms' models until `nextwatch experiment stop`.", experiment.name)


def _registry(context: typer.Context) -> ModelRegistry:
    from nextwatch.store.models.registry import ModelRegistry

    return ModelRegistry(options.workspace(context))


def _summary(manifest: Manifest, live: str | None) -> dict[str, Any]:
    return {
        "model": manifest.id,
        "live": manifest.id == live,
        "created_at": clock.to_iso_seconds(manifest.created_at),
        "retriever": manifest.retriever.name,
        "ranker": manifest.ranker.name if manifest.ranker else "none",
        "fit_version": manifest.fit_version,
        "features": list(map(manifest.definitions.ref, manifest.features)),
        "metrics": manifest.metrics,
        "rival": manifest.rival,
        "segments": [segment.value for segment in manifest.ranker.segments] if manifest.ranker else [],
        "card": manifest.card and manifest.card.model_dump(),
    }


def _measures(manifest: Manifest) -> None:
    output.metrics(manifest.metrics)
    if card := manifest.card:
        cost = (
            f"The ranker takes {card.cost.latency_ms:.2f} ms for 500 candidates, and {card.cost.bytes / 1e6:,.1f} MB."
        )
        output.paragraph(" ".join(filter(None, [card.choice, cost])))
    if segments := manifest.ranker and manifest.ranker.segments:
        values = ", ".join(segment.value for segment in segments)
        output.paragraph(f"These values of {segments[0].feature} have a ranker of their own: {values}.")
    if manifest.rival:
        arms = f"--arm all={manifest.id} --arm own={manifest.rival}"
        output.paragraph(f"{manifest.rival} learned from your own data alone. To compare them:")
        output.say(f"  nextwatch experiment start source {arms}")
