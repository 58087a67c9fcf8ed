"""Starting and stopping experiments, and giving an arm a newer model."""

import re
import secrets
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from nextwatch.store import clock
from nextwatch.store.errors import NextwatchError
from nextwatch.store.experiments import design
from nextwatch.store.experiments.design import Arm, Experiment
from nextwatch.store.metadata import experiments
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.workspace import Workspace

_MAX_ARMS = 8
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class ExperimentRegistry:
    """Servers take up each change within about a second, once its models have loaded."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._database = workspace, workspace.database
        self._models = ModelRegistry(workspace)

    def all(self) -> list[Experiment]:
        """Oldest first."""
        with self._database.connect() as connection:
            bodies = connection.scalars(sa.select(experiments.c.body).order_by(experiments.c.number))
            return [Experiment.model_validate_json(body) for body in bodies]

    def running(self) -> Experiment | None:
        return design.running(self._database)

    def get(self, name: str | None = None) -> Experiment:
        """The newest by default."""
        if found := [experiment for experiment in self.all() if name in (None, experiment.name)]:
            return found[-1]
        if name is None:
            raise NextwatchError("There is no experiment yet. Start one with `nextwatch experiment start`.")
        raise NextwatchError(f"There is no experiment '{name}'. `nextwatch experiment list` shows them.")

    def start(self, name: str, arms: Sequence[Arm], traffic: float = 1, salt: str | None = None) -> Experiment:
        """The arms' settings are not checked here: `nextwatch.serving.experiments.start` does that too."""
        _check(name, arms, traffic)
        with self._workspace.upkeep:
            if (live := self._models.live_id()) is None:
                raise NextwatchError("An experiment needs a live model. Run `nextwatch train` first.")
            arms = [arm.model_copy(update={"model": live}) if arm.model == design.LIVE else arm for arm in arms]
            if other := self.running():
                raise NextwatchError(f"{other.name} is still running. `nextwatch experiment stop` ends it.")
            if name in (earlier := [other.name for other in self.all()]):
                raise NextwatchError(f"There was an experiment '{name}' already. Choose another name.")
            salt = salt or secrets.token_hex(8)
            experiment = Experiment(name=name, arms=tuple(arms), traffic=traffic, salt=salt, started_at=clock.now())
            with self._models.servable(experiment.models), self._database.begin() as connection:
                connection.execute(experiments.insert().values(name=name, number=len(earlier), **_row(experiment)))
        return experiment

    def replace_model(self, name: str, arm: str, model: str) -> Experiment:
        """The arm keeps its users and its settings, and its results run on."""
        with self._workspace.upkeep:
            experiment = self._must_run(name)
            if (old := experiment.arm(arm)).is_own:
                raise NextwatchError(f"The arm {arm} is your own recommender, and cannot be given a model.")
            if model == old.model:
                return experiment
            new = old.model_copy(update={"model": model, "earlier_models": (*old.earlier_models, old.model)})
            with self._models.servable([model]):
                return self._change(experiment, arms=tuple(new if own is old else own for own in experiment.arms))

    def stop(self, name: str | None = None, *, promote: str | None = None) -> Experiment:
        """Everyone gets the live model again. promote: The arm whose model is made live first."""
        with self._workspace.upkeep:
            experiment = self._must_run(name)
            if promote is not None:
                if (arm := experiment.arm(promote)).is_own:
                    raise NextwatchError(f"The arm {promote} is your own recommender, and has no model to promote.")
                self._models.promote(arm.model)
            return self._change(experiment, stopped_at=clock.now())

    def _must_run(self, name: str | None) -> Experiment:
        if (experiment := self.get(name)).stopped_at is not None:
            raise NextwatchError(f"{experiment.name} has stopped already. `nextwatch experiment report` shows it.")
        return experiment

    def _change(self, experiment: Experiment, **changes: Any) -> Experiment:
        changed = experiment.model_copy(update=changes)
        with self._database.begin() as connection:
            connection.execute(experiments.update().where(experiments.c.name == changed.name).values(_row(changed)))
        return changed


def _row(experiment: Experiment) -> dict[str, Any]:
    return {"stopped_at": experiment.stopped_at, "body": experiment.model_dump_json()}


def _check(name: str, arms: Sequence[Arm], traffic: float) -> None:
    for text in name, *(arm.name for arm in arms):
        if not _NAME.fullmatch(text):
            raise NextwatchError(f"'{text}' cannot be a name. Use up to 64 letters, digits, hyphens and underscores.")
    if not 0 < traffic <= 1:
        raise NextwatchError(f"The traffic is {traffic:g}, and must be above 0 and at most 1. For 20%, give 0.2.")
    if not 2 <= len({arm.name for arm in arms}) == len(arms) <= _MAX_ARMS:
        raise NextwatchError(f"An experiment has from 2 to {_MAX_ARMS} arms, each with a name of its own.")
    if sum(arm.is_own for arm in arms) > 1:
        raise NextwatchError("Only one arm can be your own recommender.")
    for arm in arms:
        if arm.is_own and arm.settings:
            raise NextwatchError(f"The arm {arm.name} is your own recommender, so it takes no settings.")
