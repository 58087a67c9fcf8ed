"""The record of each `daily` run. It holds no user's id, so an erasure has nothing to do here."""

from contextlib import AbstractContextManager
from datetime import date
from enum import IntEnum
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from nextwatch.store import clock, files, locks
from nextwatch.store.checked import Finding
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.models.cards import Figure
from nextwatch.store.specs import Spec
from nextwatch.store.workspace import Workspace

# A run that was killed stays "running". "refused" is for the data, and "kept" for a candidate that was worse.
Outcome = Literal["running", "failed", "waiting", "refused", "kept", "promoted"]
Stage = Literal["start", "accumulate", "reborn", "grow"]
Method = Literal["first", "scratch", "incremental", "rebirth"]

# Among what a refresh `serves`. The others are "arm NAME".
LIVE = "live"


class Exit(IntEnum):
    """How the command ends. 2 is for wrong arguments."""

    OK = 0
    FAILED = 1
    DATA = 3
    STALE = 4
    BUSY = 5


class Busy(Unavailable):
    pass


class Gap(Spec):
    """One measure of two models on the same held-out rows. `difference` is new less old, paired by user."""

    stage: Literal["retriever", "ranker"]
    measure: str
    rows: int
    users: int
    old: float
    new: float
    difference: Figure
    is_worse: bool


class OwnData(Spec):
    """What a kind of model has itself served lately. `coverage` is measured once the volume is there."""

    impressions: int = 0
    positives: int = 0
    days: int = 0
    coverage: float | None = None
    is_enough: bool = False


class Refresh(Spec):
    """What became of one model, which was live or served by arms.

    The `candidate` is judged by `gaps`. If it passes, its retriever goes on over most of the held-out day, and that
    model, `caught_up`, is judged against it on the rest. `new` is the one that is then served, if either is.
    """

    serves: tuple[str, ...]
    old: str | None
    kind: str = ""
    stage: Stage = "start"
    own: OwnData = OwnData()
    method: Method | None = None
    # Every model that was registered on the way.
    trained: tuple[str, ...] = ()
    candidate: str | None = None
    gaps: tuple[Gap, ...] = ()
    caught_up: str | None = None
    catch_up_gaps: tuple[Gap, ...] = ()
    new: str | None = None
    outcome: Outcome = "running"
    reason: str = ""


class CheckedDay(Spec):
    day: date
    findings: tuple[Finding, ...]
    is_set_aside: bool


class Run(Spec):
    """`day` is the one held out, in UTC. `audit` has the counts of `requests`, `values` and `mismatches`."""

    started_at: int
    finished_at: int | None = None
    day: date | None = None
    outcome: Outcome = "running"
    reason: str = ""
    exit_code: Exit = Exit.OK
    # Never on record: this is an earlier run, given in place of doing it again.
    is_repeat: bool = False
    checked: tuple[CheckedDay, ...] = ()
    audit: dict[str, int] | None = None
    refreshes: tuple[Refresh, ...] = ()
    # How long each step took.
    seconds: dict[str, float] = {}
    freed_bytes: int = 0
    # These are carried from run to run. No training takes samples from a day that is set aside.
    checked_through: date | None = None
    # How many events each of the last days had when it was checked, or passed over.
    events: dict[date, int] = {}
    set_aside: tuple[date, ...] = ()
    # The days on which the user has overruled the checks.
    skipped: tuple[date, ...] = ()
    trusted: tuple[date, ...] = ()

    @property
    def is_final(self) -> bool:
        return self.outcome in ("refused", "kept", "promoted")


def alone(workspace: Workspace) -> AbstractContextManager[None]:
    busy = Busy("Another daily run is at work in this workspace. Let it finish.")
    return locks.held(locks.reentrant(workspace.data / "daily.lock"), 0, busy)


def save(workspace: Workspace, run: Run) -> None:
    files.write(_path(workspace, run), run.model_dump_json(indent=1))


def delete(workspace: Workspace, run: Run) -> None:
    _path(workspace, run).unlink(missing_ok=True)


def recent(workspace: Workspace, count: int | None = None) -> list[Run]:
    """Newest first."""
    runs: list[Run] = []
    for path in sorted(folder(workspace).glob("[!.]*.json"), reverse=True):
        if len(runs) == count:
            break
        try:
            runs.append(Run.model_validate_json(path.read_bytes()))
        except FileNotFoundError:
            continue
        except ValidationError as error:
            raise NextwatchError(f"{path} is damaged. Restore it, or remove it.") from error
    return runs


def set_aside(workspace: Workspace) -> tuple[date, ...]:
    return next((run.set_aside for run in recent(workspace, 1)), ())


def folder(workspace: Workspace) -> Path:
    return workspace.data / "daily"


def _path(workspace: Workspace, run: Run) -> Path:
    return folder(workspace) / f"{clock.to_datetime(run.started_at):%Y%m%d-%H%M%S-%f}.json"
