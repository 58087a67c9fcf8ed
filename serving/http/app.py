"""The endpoints."""

import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from nextwatch.serving.http.guard import Guard
from nextwatch.serving.http.schemas import RankRequest, RecommendRequest, Written
from nextwatch.serving.recommender import Recommender
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.ingest import LiveWriter
from nextwatch.store.tables import Table
from nextwatch.store.workspace import Workspace


class _Recommenders:
    """Events are taken from the start. Recommendations begin when a model first goes live."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._opening = threading.Lock()
        self._open: Recommender | None = None

    def get(self) -> Recommender:
        with self._opening:
            try:
                self._open = self._open or Recommender(self._workspace)
            except NextwatchError as error:
                raise Unavailable(str(error)) from error
            return self._open

    def close(self) -> None:
        if self._open:
            self._open.close()


def create_app(workspace: Workspace) -> FastAPI:
    writer, recommenders = LiveWriter(workspace), _Recommenders(workspace)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        workspace.online.materialize()
        yield
        recommenders.close()

    # FastAPI's documentation pages load scripts from other hosts, so only /openapi.json is served.
    app = FastAPI(
        title="nextwatch",
        version=version("nextwatch"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.add_middleware(Guard)
    for failure in (NextwatchError, RequestValidationError, HTTPException, OSError):
        app.add_exception_handler(failure, _explain)

    def writes_to(table: Table) -> Callable[..., Written]:
        def write(rows: Annotated[list[Any], Body()]) -> Written:
            """Add a list of rows. The answer is sent once they are durable, and every later request sees them."""
            return Written.of(writer.write(table, rows))

        return write

    for table in ("events", "videos", "users"):
        app.post(f"/v1/{table}", name=f"add {table}")(writes_to(table))

    @app.post("/v1/recommend")
    def recommend(request: RecommendRequest) -> dict[str, Any]:
        """The best `k` videos that the user has not watched."""
        return recommenders.get().recommend(**request.model_dump()).to_dict()

    @app.post("/v1/rank")
    def rank(request: RankRequest) -> dict[str, Any]:
        """Every given video, best first."""
        return recommenders.get().rank(**request.model_dump()).to_dict()

    @app.get("/healthz")
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz")
    def ready() -> dict[str, int]:
        """Whether the log and the online store answer."""
        return {
            "log_position": workspace.log.head(),
            "online_position": workspace.online.read(lambda s: s.head.position),
        }

    return app


def _explain(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        return JSONResponse({"error": f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"}, 422)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    return JSONResponse({"error": str(error)}, 503 if isinstance(error, Unavailable | OSError) else 400)
