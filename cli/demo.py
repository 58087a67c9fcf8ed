"""The whole loop on a simulated site."""

import logging
import shlex
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from nextwatch.cli import options, output, predictions

logger = logging.getLogger(__name__)

_REQUESTS = 200


def demo(
    context: typer.Context,
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A new nextwatch-demo by default.")] = None,
    json: options.Json = False,
) -> None:
    """Simulate a video site, then import, train, recommend and audit."""
    from nextwatch.store import applying, census
    from nextwatch.store.ingest import import_rows

    names = (context.obj / ("nextwatch-demo" + f"-{n}" * (n > 1)) for n in count(1))
    folder = context.obj / folder if folder else next(name for name in names if not name.exists())
    workspace = applying.init(folder)

    from nextwatch import serving, simulator, training

    logger.info("Simulating a video site")
    site = simulator.simulate(simulator.SiteConfig())
    import_rows(workspace, "videos", site.videos)
    import_rows(workspace, "users", site.users)
    import_rows(workspace, "events", site.events)
    manifest = training.train(workspace)

    logger.info("Serving %d requests", _REQUESTS)
    users = site.users["user_id"].to_pylist()[:_REQUESTS]
    with serving.Recommender(workspace) as recommender:
        answers = {user: recommender.recommend(user, 5, explain=True) for user in users}
    report = serving.audit(workspace)

    histories = {user: (a.items[0].features or {})["user_history:watched_ids"] for user, a in answers.items()}
    shown = [user for user in users if len(histories[user]) >= 10][:2]
    if json:
        examples = {user: answers[user].to_dict() for user in shown}
        result = {"workspace": workspace.root, "model": manifest.id, "metrics": manifest.metrics}
        output.as_json(result | {"recommendations": examples, "audit": asdict(report)})
    else:
        for user in shown:
            latest = "".join(f"\n  {title}" for title in census.titles(workspace, histories[user][-3:]).values())
            predictions.show_recommendation(
                workspace, f"{user} lately watched:{latest}\n\nUp next", answers[user], False
            )
        output.metrics(manifest.metrics)
        output.say("\nThese figures are from simulated data.")
        predictions.show_audit(report)
        output.say(f"\nTry: nextwatch -C {shlex.quote(str(folder))} recommend {shown[0]} -k 3 --explain")
    raise typer.Exit(1 if report.mismatches else 0)
