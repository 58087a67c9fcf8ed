"""Commands that compare models and settings on real users."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nextwatch.cli import options, output
from nextwatch.store import clock
from nextwatch.store.errors import NextwatchError

if TYPE_CHECKING:
    from nextwatch.store.experiments.design import Arm, Experiment
    from nextwatch.store.experiments.registry import ExperimentRegistry
    from nextwatch.store.experiments.results import Report
    from nextwatch.store.models.cards import Figure

app = typer.Typer(help="Compare models and settings on real users.", no_args_is_help=True)

Name = Annotated[str | None, typer.Argument(metavar="[NAME]", help="The newest by default.")]
Pairs = list[str] | None

_ARM = "MODEL is an id, live, or own for your own recommender. The first arm is the control."


@app.command()
def start(
    context: typer.Context,
    name: str,
    arm: Annotated[list[str], typer.Option(metavar="ARM=MODEL", help=_ARM)],
    set_: Annotated[Pairs, typer.Option("--set", metavar="ARM.KEY=VALUE", help="A serving setting of one arm.")] = None,
    weight: Annotated[Pairs, typer.Option(metavar="ARM=NUMBER", help="1 by default, for an even split.")] = None,
    traffic: Annotated[float, typer.Option(metavar="SHARE", help="Of all users, from 0 to 1.")] = 1,
    json: options.Json = False,
) -> None:
    """Split the users between arms. Running servers follow by themselves."""
    from nextwatch.serving import experiments

    experiment = experiments.start(options.workspace(context), name, _arms(arm, set_, weight), traffic=traffic)
    if json:
        return output.as_json(_summary(experiment))
    shares = (f"{share * traffic:.1%}" for share in experiment.shares)
    rows = ([own.name, own.model, share, _settings(own)] for own, share in zip(experiment.arms, shares, strict=True))
    output.table(f"{name} has started", ["arm", "model", "of all users", "settings"], rows)
    if experiment.has_own_arm:
        output.say("\nOnly calls with has_own take part. Serve the user yourself when the answer has use_own.")
    return output.say("\n`nextwatch experiment report` shows the results. You may look every day.")


@app.command()
def report(context: typer.Context, name: Name = None, json: options.Json = False) -> None:
    """Show each arm's watch time and click rate, and what may be concluded."""
    from nextwatch.store.experiments.report import report

    result = report(options.workspace(context), name)
    return output.as_json(result.to_dict()) if json else _show(result)


@app.command()
def stop(
    context: typer.Context,
    name: Name = None,
    promote: Annotated[str | None, typer.Option(metavar="ARM", help="Make this arm's model live.")] = None,
    json: options.Json = False,
) -> None:
    """Give everyone the live model again. The report stays."""
    experiment = _registry(context).stop(name, promote=promote)
    if json:
        return output.as_json(_summary(experiment) | {"promoted": promote})
    output.say(f"{experiment.name} has stopped. `nextwatch experiment report {experiment.name}` shows the results.")
    if promote:
        winner = experiment.arm(promote)
        output.say(f"Model {winner.model} is live.")
        if winner.settings:
            output.say(f"To keep the arm's settings, put them in [serve] and restart: {_settings(winner)}")
    return None


@app.command("list")
def list_(context: typer.Context, json: options.Json = False) -> None:
    """Show every experiment, oldest first."""
    experiments = _registry(context).all()
    if json:
        return output.as_json({"experiments": list(map(_summary, experiments))})
    if not experiments:
        return output.say("There is no experiment yet. Start one with `nextwatch experiment start`.")
    rows = (
        [e.name, _time(e.started_at), _time(e.stopped_at) or "running", " ".join(f"{a.name}={a.model}" for a in e.arms)]
        for e in experiments
    )
    return output.table("Experiments", ["name", "started", "stopped", "arms"], rows)


def _arms(given: list[str], settings: Pairs, weights: Pairs) -> list[Arm]:
    from nextwatch.store.experiments.design import Arm

    models = options.assignments("--arm", given)
    if len(models) < len(given):
        raise NextwatchError("Two arms have one name. Give each its own, as in --arm old=m1 --arm new=m2.")
    arms: dict[str, dict[str, Any]] = {name: {"name": name, "model": m, "settings": {}} for name, m in models.items()}

    def named(name: str, usage: str) -> dict[str, Any]:
        if name not in arms:
            raise NextwatchError(f"There is no arm '{name}'. Write {usage}, with one of {', '.join(arms)}.")
        return arms[name]

    for path, value in options.settings(settings).items():
        name, _, key = path.partition(".")
        if not key:
            raise NextwatchError(f"--set {path} needs an arm and a setting, as in --set new.candidates=300.")
        named(name, "--set ARM.KEY=VALUE")["settings"][key] = value
    for name, value in options.assignments("--weight", weights).items():
        named(name, "--weight ARM=NUMBER")["weight"] = value
    return [Arm.parse(values, "arm.") for values in arms.values()]


def _registry(context: typer.Context) -> ExperimentRegistry:
    from nextwatch.store.experiments.registry import ExperimentRegistry

    return ExperimentRegistry(options.workspace(context))


def _summary(experiment: Experiment) -> dict[str, Any]:
    times = {"started_at": _time(experiment.started_at), "stopped_at": _time(experiment.stopped_at)}
    return experiment.model_dump() | times


def _time(micros: int | None) -> str | None:
    return None if micros is None else clock.to_iso_seconds(micros)


def _settings(arm: Arm) -> str:
    from pydantic_core import to_json

    return ", ".join(f"{key} = {to_json(value).decode()}" for key, value in arm.settings.items())


def _show(report: Report) -> None:
    from nextwatch.store.experiments.wording import NAMES

    seconds, rate, lift = "{:,.0f}".format, "{:.2%}".format, "{:+.1%}".format
    arms = (
        [arm.name, arm.model, arm.users, _range(arm.watch_seconds_per_user, seconds), _range(arm.click_rate, rate)]
        for arm in report.arms
    )
    title = f"{report.name}, {'running for' if report.is_running else 'stopped after'} {report.days:.1f} days"
    output.table(title, ["arm", "model", "users", "watch seconds per user", "click rate"], arms)
    lifts = (
        [c.arm, NAMES[c.metric], _range(c.lift, lift), c.lift and lift(c.detectable_lift), c.verdict.replace("_", " ")]
        for c in report.comparisons
    )
    title = f"Lift over {report.arms[0].name}, allowing for the users' earlier habits"
    output.table(title, ["arm", "metric", "lift", "found with 80% power", "verdict"], lifts)
    validity = f"Intervals are {report.confidence:.0%}, and hold if you look every day."
    notes = [validity + " The split of users is as planned." * report.split.is_as_planned, *report.doubts]
    output.say("\n".join(["", *notes, "", *report.conclusions]))


def _range(interval: Figure | None, show: Callable[[float], str]) -> str | None:
    if interval is None or interval.low is None or interval.high is None:
        return show(interval.value) if interval else None
    return f"{show(interval.value)} ({show(interval.low)} to {show(interval.high)})"
