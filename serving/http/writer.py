"""Writes and erasures. A server does them all in one process, where they share commits and no reader's GIL."""

import asyncio
import json
import logging
import pickle
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from time import sleep
from typing import Any, Literal

from nextwatch.serving.erasing import Erased, erase
from nextwatch.serving.http.replies import Refusal
from nextwatch.serving.http.schemas import Written
from nextwatch.store import erasure
from nextwatch.store.errors import Unavailable
from nextwatch.store.ingest import LiveWriter
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

MAX_DEPTH = 16
_LEVEL_SECONDS = 1

# A table with a JSON body, or "erase" with a user's id.
Job = Literal["events", "videos", "users", "erase"]
Submit = Callable[[Job, bytes], Awaitable[Any]]


class Writer:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._live = LiveWriter(workspace)

    def do(self, job: Job, payload: bytes) -> Written | Erased:
        if job == "erase":
            return erase(self._workspace, [payload.decode()])
        return Written.of(self._live.write(job, _rows(payload)))

    async def submit(self, job: Job, payload: bytes) -> Written | Erased:
        """In a thread of this process."""
        return await asyncio.to_thread(self.do, job, payload)

    def accept(self, listener: socket.socket) -> None:
        """A connection brings one job, and gets a thread. The workers' lanes bound their number."""
        threading.Thread(target=self._answer, args=(listener.accept()[0],), daemon=True).start()

    def keep_level(self) -> None:
        """Finish, for ever, the work of any writer that died or lost Redis midway."""
        while True:
            try:
                self._workspace.online.materialize()
                if self._workspace.erasing.exists():
                    with self._workspace.upkeep:
                        erasure.finish(self._workspace)
            except Exception as error:
                logger.warning("The online store cannot be brought up to date yet", exc_info=error)
            sleep(_LEVEL_SECONDS)

    def _answer(self, connection: socket.socket) -> None:
        # The worker may have died.
        with suppress(OSError, EOFError, pickle.UnpicklingError), connection, connection.makefile("rb") as stream:
            job, payload = pickle.load(stream)
            outcome: object
            try:
                outcome = self.do(job, payload)
            except Exception as error:
                outcome = Refusal.of(error)
            connection.sendall(pickle.dumps(outcome))


async def submit_to(path: str, job: Job, payload: bytes) -> Any:
    """To the process that listens at `path`. Only this user can reach it, so its pickles can be trusted."""
    try:
        answers, jobs = await asyncio.open_unix_connection(path)
        with closing(jobs):
            jobs.write(pickle.dumps((job, payload)))
            outcome = pickle.loads(await answers.read())
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise Unavailable("The writer ended before it answered. Send this again: a repeat counts once.") from error
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


def _rows(body: bytes) -> list[Any]:
    """Python's parser lets NaN and half a surrogate pair through, so that only their own rows suffer for them."""
    too_deep = Refusal(422, f"body: Lists and objects can be nested at most {MAX_DEPTH} deep.")
    try:
        rows = json.loads(body)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Refusal(422, f"body: Invalid JSON: {error}") from error
    if not isinstance(rows, list):
        raise Refusal(422, "body: Send a list of rows, even for one.")
    level: list[Any] = [rows]
    for _ in range(MAX_DEPTH):
        inside = (node.values() if type(node) is dict else node for node in level)
        level = [value for values in inside for value in values if type(value) in (dict, list)]
    if level:
        raise too_deep
    return rows
