"""The API: each endpoint, and what it needs of its caller. The docstrings are what /docs shows."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar
from urllib.parse import parse_qs, unquote_to_bytes

from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ValidationError

from nextwatch.serving.answers import Recommendation
from nextwatch.serving.erasing import Erased
from nextwatch.serving.http import schemas
from nextwatch.serving.http.keys import Role
from nextwatch.serving.http.replies import Refusal, Reply
from nextwatch.serving.http.worker import Worker
from nextwatch.serving.http.writer import Job
from nextwatch.serving.recommender import Recommender

logger = logging.getLogger(__name__)

LaneName = Literal["reads", "writes", "erasures", "probes", "console"]


@dataclass(slots=True)
class Call:
    body: bytes
    # As they were sent, with their percent signs. `tail` is what stands for the {…} at the end of the path.
    tail: bytes
    query: bytes
    key_id: str | None


Handler = TypeVar("Handler", bound=Callable[[Worker, Call], Awaitable[Reply]])


@dataclass(frozen=True, slots=True)
class Endpoint:
    """With no `role` it needs no key. With no `lane` it must answer at once. With no `answer` it gives text."""

    method: str
    path: str
    role: Role | None
    lane: LaneName | None
    handle: Callable[[Worker, Call], Awaitable[Reply]]
    body: type[BaseModel] | None = None
    answer: type | None = None


API: list[Endpoint] = []


def _endpoint(
    method: str, path: str, role: Role | None, lane: LaneName | None, **types: Any
) -> Callable[[Handler], Handler]:
    def register(handle: Handler) -> Handler:
        API.append(Endpoint(method, path, role, lane, handle, **types))
        return handle

    return register


@_endpoint("POST", "/v1/recommend", "read", "reads", body=schemas.RecommendRequest, answer=schemas.Answer)
async def recommend(worker: Worker, call: Call) -> Reply:
    """The home feed: the best `k` videos that the user has not watched."""
    return await _score(worker, Recommender.recommend, schemas.RecommendRequest, call.body)


@_endpoint("POST", "/v1/related", "read", "reads", body=schemas.RelatedRequest, answer=schemas.Answer)
async def related(worker: Worker, call: Call) -> Reply:
    """Videos like the given one, chosen for the user if one is named."""
    return await _score(worker, Recommender.related, schemas.RelatedRequest, call.body)


@_endpoint("POST", "/v1/rank", "read", "reads", body=schemas.RankRequest, answer=schemas.Answer)
async def rank(worker: Worker, call: Call) -> Reply:
    """Every given video, best first."""
    return await _score(worker, Recommender.rank, schemas.RankRequest, call.body)


@_endpoint("POST", "/v1/events", "write", "writes", body=schemas.Events, answer=schemas.Written)
async def add_events(worker: Worker, call: Call) -> Reply:
    """The answer is sent once the rows are durable, and every later request sees them. A repeat counts once."""
    return await _write(worker, "events", call.body)


@_endpoint("POST", "/v1/videos", "write", "writes", body=schemas.Videos, answer=schemas.Written)
async def add_videos(worker: Worker, call: Call) -> Reply:
    """Add or change videos. A column that is left out keeps its value."""
    return await _write(worker, "videos", call.body)


@_endpoint("POST", "/v1/users", "write", "writes", body=schemas.Users, answer=schemas.Written)
async def add_users(worker: Worker, call: Call) -> Reply:
    """Add or change profiles. A column that is left out keeps its value."""
    return await _write(worker, "users", call.body)


@_endpoint("DELETE", "/v1/users/{id}", "admin", "erasures", answer=Erased)
async def erase_user(worker: Worker, call: Call) -> Reply:
    """Erase a user from every store and log. It cannot be undone, and can be repeated."""
    try:
        user_id = unquote_to_bytes(call.tail).decode()
    except UnicodeDecodeError as error:
        raise Refusal(400, "The id is not percent-encoded UTF-8.") from error
    erased = await worker.submit("erase", user_id.encode())
    logger.info("Erased a user", extra={"fields": {"key_id": call.key_id}})
    return Reply.of(erased)


@_endpoint("GET", "/healthz", None, None, answer=schemas.Alive)
async def alive(worker: Worker, call: Call) -> Reply:
    """The process answers. It asks no store."""
    return Reply.of(schemas.Alive(status="ok"))


@_endpoint("GET", "/readyz", None, "probes", answer=schemas.Readiness)
async def ready(worker: Worker, call: Call) -> Reply:
    """Whether to send calls here: 503 if `unready`, and with `?strict=true` also if `degraded`."""
    readiness = (await worker.state()).readiness()
    is_strict = parse_qs(call.query.decode("latin-1")).get("strict") == ["true"]
    is_ready = readiness.status == "ok" or (readiness.status == "degraded" and not is_strict)
    return Reply.of(readiness, 200 if is_ready else 503)


@_endpoint("GET", "/metrics", "read", "probes")
async def metrics(worker: Worker, call: Call) -> Reply:
    """For Prometheus, over all workers."""
    return Reply(await worker.scrape(), media_type=CONTENT_TYPE_LATEST)


async def _score(worker: Worker, ask: Callable[..., Recommendation], schema: type[BaseModel], body: bytes) -> Reply:
    def work() -> Reply:
        try:
            request = schema.model_validate_json(body)
        except ValidationError as error:
            if (where := error.errors()[0]["loc"]) and where[0] not in schema.model_fields:
                keys = ", ".join(schema.model_fields)
                raise Refusal(422, f"body.{where[0]} is not a single value of context, or any of {keys}.") from error
            raise Refusal.of_body(error) from error
        answer = ask(worker.loader.get(), **dict(request))
        worker.metrics.note_answer(answer)
        return Reply.of(answer.to_dict())

    return await worker.scoring.run(work)


async def _write(worker: Worker, table: Job, body: bytes) -> Reply:
    written = await worker.submit(table, body)
    worker.metrics.note_rows(table, written)
    return Reply.of(written)
