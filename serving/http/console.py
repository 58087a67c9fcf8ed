"""The console's endpoints: its files, which anyone may load, and the calls that they make with the reader's key.

Every call is a POST, so that no user's id is in a URL.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from nextwatch.serving import bayes, experiments
from nextwatch.serving.console import definitions, events, lookup, models, people, requests, status
from nextwatch.serving.http import schemas
from nextwatch.serving.http.endpoints import Call, Endpoint
from nextwatch.serving.http.keys import Role
from nextwatch.serving.http.replies import Refusal, Reply
from nextwatch.serving.http.worker import Worker
from nextwatch.store import checked, clock, duck, runs
from nextwatch.store.features import registry
from nextwatch.store.features.spelling import as_id
from nextwatch.store.workspace import Workspace

_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# With Trusted Types, the browser refuses to read any string as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_RUNS = 14
_OF_FILES = {"content-security-policy": _POLICY, "referrer-policy": "no-referrer", "cache-control": "no-cache"}


class _Nothing(BaseModel, extra="forbid", frozen=True):
    pass


class _Period(_Nothing):
    span: events.Span


class _Named(_Nothing):
    name: str


class _User(_Nothing):
    user_id: schemas.Id
    context: dict[str, schemas.Context] = {}


Body = TypeVar("Body", bound=_Nothing)


def _call(name: str, role: Role, body: type[Body], answer: Callable[[Worker, Body], Any], *, kept: bool) -> Endpoint:
    """What is `kept` can be some seconds old, and so must hold nothing of any one user."""

    async def handle(worker: Worker, call: Call) -> Reply:
        try:
            asked = body.model_validate_json(call.body)
        except ValidationError as error:
            raise Refusal.of_body(error) from error

        def work() -> bytes:
            return Reply.of(answer(worker, asked)).body

        made = await worker.console.run(partial(worker.desk.do, work, (name, asked) if kept else None))
        return Reply(made, headers={"cache-control": "no-store"})

    return Endpoint("POST", f"/console/api/{name}", role, "console", handle, body)


def _report(name: str, make: Callable[[Workspace], Any]) -> Endpoint:
    return _call(name, "read", _Nothing, lambda worker, _: make(worker.workspace), kept=True)


def _look_up(worker: Worker, user: _User) -> Any:
    return lookup.look_up(worker.workspace, worker.loader.get(), as_id("user_id", user.user_id), user.context)


def _history(worker: Worker, user: _User) -> Any:
    return people.history(worker.workspace, as_id("user_id", user.user_id))


def _features(workspace: Workspace) -> Any:
    return {"views": definitions.describe(registry.current(workspace.database)), "check": checked.last(workspace)}


def _experiment(worker: Worker, experiment: _Named) -> Any:
    with duck.connect(one_thread=True) as db:
        return experiments.report(worker.workspace, experiment.name, db)


def _experiments(workspace: Workspace) -> Any:
    return [own.model_dump(include={"name", "stopped_at"}) for own in reversed(experiments.history(workspace))]


async def _server(worker: Worker, call: Call) -> Reply:
    """It waits for no other call, so a page can tell a busy console from a server that is down."""
    state = {"workspace": worker.workspace.root.name, "now": clock.now(), "ready": (await worker.state()).readiness()}
    return Reply(Reply.of(state).body, headers={"cache-control": "no-store"})


@cache
def _files() -> dict[bytes, Reply]:
    folder = Path(str(resources.files("nextwatch.serving.console"))) / "static"
    return {
        path.relative_to(folder).as_posix().encode(): Reply(path.read_bytes(), 200, f"{kind}; charset=utf-8", _OF_FILES)
        for path in folder.rglob("*")
        if (kind := _MEDIA_TYPES.get(path.suffix))
    }


async def _page(worker: Worker, call: Call) -> Reply:
    return _files()[b"index.html"]


async def _file(worker: Worker, call: Call) -> Reply:
    # The page's links are relative, so that it works under a proxy's prefix too.
    if call.tail in (b"", b"index.html"):
        return Reply(b"", 308, headers={"location": "../console"})
    if call.tail not in _files():
        raise Refusal(404, "The console has no such file. It starts at /console.")
    return _files()[call.tail]


CONSOLE = [
    Endpoint("GET", "/console", None, None, _page),
    Endpoint("GET", "/console/{file}", None, None, _file),
    Endpoint("POST", "/console/api/server", "read", "console", _server, _Nothing),
    _report("status", status.status),
    _report("features", _features),
    _report("distributions", requests.distributions),
    _report("models", models.models),
    _report("runs", partial(runs.recent, count=_RUNS)),
    _report("posteriors", bayes.summaries),
    _report("experiments", _experiments),
    _call("experiment", "read", _Named, _experiment, kept=True),
    _report("rates", requests.rates),
    _call("calls", "read", _Nothing, lambda worker, _: worker.metrics.totals(), kept=True),
    _call("activity", "read", _Period, lambda worker, body: events.activity(worker.workspace, body.span), kept=True),
    _call("user", "read", _User, _look_up, kept=False),
    # A key that can recommend can already explain. These two tell more: who the users are, and their raw events.
    _call("history", "admin", _User, _history, kept=False),
    _call("suggestions", "admin", _Nothing, lambda worker, _: people.suggestions(worker.workspace), kept=False),
]
