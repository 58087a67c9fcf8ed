"""Running the API in one or more worker processes."""

import gc
import os

import uvicorn
from fastapi import FastAPI

from nextwatch.serving.http.app import create_app
from nextwatch.store.workspace import Workspace

HOST = "127.0.0.1"

# How a worker, which is a new interpreter, learns its workspace.
_WORKSPACE = "NEXTWATCH_SERVED_WORKSPACE"


def serve(workspace: Workspace, port: int, workers: int = 1) -> None:
    """Until interrupted."""
    os.environ[_WORKSPACE] = str(workspace.root)
    uvicorn.run(f"{__name__}:worker_app", factory=True, host=HOST, port=port, workers=workers, access_log=False)


def worker_app() -> FastAPI:
    app = create_app(Workspace(os.environ[_WORKSPACE]))
    # What is loaded by now lives as long as the process, and the collector need not walk it again.
    gc.freeze()
    return app
