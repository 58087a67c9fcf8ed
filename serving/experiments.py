"""Experiments, as programs run them."""

from collections.abc import Sequence
from pathlib import Path

from nextwatch.serving.settings import ServeSettings
from nextwatch.store import duck
from nextwatch.store.experiments import report as reporting
from nextwatch.store.experiments.design import Arm, Experiment
from nextwatch.store.experiments.registry import ExperimentRegistry
from nextwatch.store.experiments.results import Report
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.workspace import Workspace

__all__ = ["Arm", "Experiment", "Report", "history", "report", "start", "stop"]

Where = Workspace | str | Path


def start(
    workspace: Where, name: str, arms: Sequence[Arm], *, traffic: float = 1, salt: str | None = None
) -> Experiment:
    """The first arm is the control.

    traffic: The share of users who take part. The others get the live model.
    salt: Random by default. The same salt and shares put each user in the same arm again.
    """
    workspace = _open(workspace)
    settings = ServeSettings.of(workspace)
    for arm in arms:
        settings.for_arm(arm.settings).bayes.check(FeatureStore(workspace).definitions())
    return ExperimentRegistry(workspace).start(name, arms, traffic, salt)


def report(workspace: Where, name: str | None = None, db: duck.Connection | None = None) -> Report:
    """Of the newest experiment by default. `db` is the connection to read the log with."""
    return reporting.report(_open(workspace), name, db)


def stop(workspace: Where, name: str | None = None, *, promote: str | None = None) -> Experiment:
    """promote: The arm whose model goes live. Its settings do not: copy them into `[serve]`."""
    return ExperimentRegistry(_open(workspace)).stop(name, promote=promote)


def history(workspace: Where) -> list[Experiment]:
    """Every experiment, oldest first."""
    return ExperimentRegistry(_open(workspace)).all()


def _open(workspace: Where) -> Workspace:
    return workspace if isinstance(workspace, Workspace) else Workspace(workspace)
