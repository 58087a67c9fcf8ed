"""What the last `check` found, kept for the console. It holds no user's id, so an erasure has nothing to do here."""

from typing import Literal

from nextwatch.store import files
from nextwatch.store.features.profile import Profile
from nextwatch.store.specs import Spec
from nextwatch.store.workspace import Workspace

_FILE = "check.json"


class Finding(Spec):
    """One whose message names users is kept without it."""

    check: str
    severity: Literal["warning", "problem"]
    message: str | None
    remedy: str


class Checked(Spec):
    """`drift` has the index of each label and feature by date. Above `drift_warning` it is a finding."""

    at: int
    first_day: str
    last_day: str
    findings: list[Finding]
    profiles: dict[str, Profile]
    drift: dict[str, dict[str, float]]
    drift_warning: float


def save(workspace: Workspace, checked: Checked) -> None:
    files.write(workspace.data / _FILE, checked.model_dump_json())


def last(workspace: Workspace) -> Checked | None:
    path = workspace.data / _FILE
    return Checked.model_validate_json(path.read_bytes()) if path.exists() else None
