"""The whole loop on a simulated site."""

from __future__ import annotations

import logging
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextwatch.cli import options, output, predictions, recommend
from nextwatch.store import clock

if TYPE_CHECKING:
    from nextwatch.serving import Recommendation
    from nextwatch.simulator import Simulation
    from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

_USERS, _K = 200, 5


def demo(
    context: typer.Context,
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A new nextwatch-demo by default.")] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Then serve it, with its users still visiting.")] = False,
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="With --serve.")] = 8000,
    json: options.Json = False,
) -> None:
    """Simulate a video site, then import, train, recommend and audit."""
    from nextwatch.store import applying

    names = (context.obj / ("nextwatch-demo" + f"-{n}" * (n > 1)) for n in count(1))
    folder = context.obj / folder if folder else next(name for name in names if not name.exists())
    workspace = applying.init(folder)

    from nextwatch import simulator
    from nextwatch.cli import living

    logger.info("Simulating a video site")
    config, now = simulator.SiteConfig(), clock.now()
    history = round(config.days * clock.DAY)
    if not serve:
        run = simulator.Run(config, start=now - history)
        return _loop(workspace, run.advance(now), folder, json)
    run = living.open_site(workspace, config, port)
    with run.as_clock():
        _loop(workspace, run.advance(run.now + history), folder, json)
    return living.serve(workspace, run, port, is_quiet=json)


def _loop(workspace: Workspace, site: Simulation, folder: Path, json: bool) -> None:
    from nextwatch import serving, training

    site.import_into(workspace)
    manifest = training.train(workspace)

    logger.info("Recommending for %d users", _USERS)
    users = site.users["user_id"].to_pylist()[:_USERS]
    # With only k candidates, the ranker has nothing to choose from.
    unranked = {"candidates": _K, "quotas": {"similar": 0, "trending": 0, "fresh": 0}}
    with serving.Recommender(workspace) as both, serving.Recommender(workspace, unranked) as first:
        answers = {user: both.recommend(user, _K, explain=True) for user in users}
        retrieved = {user: first.recommend(user, _K) for user in users}
    metrics = manifest.metrics | {"truth": _true_worth(site, {"retriever": retrieved, "both_stages": answers})}
    report = serving.audit(workspace)

    examples = dict([(user, answer) for user, answer in answers.items() if len(_history(answer)) >= 10][:2])
    if json:
        result = {"workspace": workspace.root, "model": manifest.id, "metrics": metrics, "audit": asdict(report)}
        output.as_json(result | {"recommendations": {user: answer.to_dict() for user, answer in examples.items()}})
    else:
        for user, answer in examples.items():
            _show(workspace, user, answer)
        output.metrics(metrics)
        output.say("\nThese figures are from simulated data.")
        predictions.show_audit(report)
        output.say(f"\nTry: {options.command_in(folder)} recommend {next(iter(examples), users[0])} -k 3 --explain")
    if report.mismatches:
        raise typer.Exit(1)


def _true_worth(site: Simulation, systems: dict[str, dict[str, Recommendation]]) -> dict[str, dict[str, float | None]]:
    catalogue = site.videos["video_id"].to_pylist()
    pairs = {"any_video": [(user, video) for user in systems["retriever"] for video in catalogue]}
    for name, answers in systems.items():
        pairs[name] = [(user, item.video_id) for user, answer in answers.items() for item in answer.items]
    table: dict[str, dict[str, float | None]] = {}
    for name, shown in pairs.items():
        clicks, seconds = site.site.truth([user for user, _ in shown], [video for _, video in shown], clock.now())
        table[name] = {"seconds_per_impression": float(seconds.mean()), "click_rate": float(clicks.mean())}
    return table


def _history(answer: Recommendation) -> list[str]:
    return (answer.items[0].features or {})["user_history:watched_ids"]


def _show(workspace: Workspace, user: str, answer: Recommendation) -> None:
    from nextwatch.store import census

    latest = "".join(f"\n  {title}" for title in census.titles(workspace, _history(answer)[-3:]).values())
    recommend.show(workspace, f"{user} lately watched:{latest}\n\nUp next", answer, explain=False)
