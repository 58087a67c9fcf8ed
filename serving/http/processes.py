"""What the supervisor's children run: the workers, and the one writer."""

import gc
import os
import shutil
import socket
import sys
import threading
from contextlib import closing
from functools import partial
from multiprocessing.connection import Connection as PipeEnd
from multiprocessing.connection import wait
from pathlib import Path

import uvicorn

from nextwatch.serving.bayes.learning import Learning
from nextwatch.serving.http import folder
from nextwatch.serving.http.app import App
from nextwatch.serving.http.connection import Connection
from nextwatch.serving.http.supervisor import Pulse
from nextwatch.serving.http.writer import Writer, submit_to
from nextwatch.serving.settings import ServeSettings
from nextwatch.store.workspace import Workspace

BACKLOG = 2048

# A request lets go of the GIL many times, and by default waits up to 5 ms for it each time that another thread has it.
_SWITCH_SECONDS = 0.0002
# When the cores are short, reads come first.
_WRITER_NICENESS = 5


class _Server(uvicorn.Server):
    def __init__(self, app: App, pulse: Pulse) -> None:
        super().__init__(configured(app))
        self._pulse = pulse

    async def on_tick(self, counter: int) -> bool:
        self._pulse.beat()
        return await super().on_tick(counter)

    def handle_exit(self, sig: int = 0, frame: object = None) -> None:
        """Uvicorn's own skips the feature log if it is told twice, as by Ctrl-C and by the supervisor."""
        self.should_exit = True

    async def main_loop(self) -> None:
        # What is loaded by now is not garbage, and the collector need not walk it again.
        gc.freeze()
        await super().main_loop()


def work(
    root: Path, listener: socket.socket, writer: str, is_public: bool, lifeline: PipeEnd, held: PipeEnd, pulse: Pulse
) -> None:
    """Answer calls until the lifeline is let go. `held` keeps the writer alive for as long as this process is."""
    server = _Server(App(Workspace(root, engine="local"), partial(submit_to, writer), is_public=is_public), pulse)

    def stop_when_let_go() -> None:
        wait([lifeline])
        server.handle_exit()

    threading.Thread(target=stop_when_let_go, daemon=True).start()
    sys.setswitchinterval(_SWITCH_SECONDS)
    server.run([listener])


def write(root: Path, listener: socket.socket, lifeline: PipeEnd) -> None:
    """Until the supervisor and every worker are gone. It is the last to go, so it removes their folder."""
    os.nice(_WRITER_NICENESS)
    writer = Writer(workspace := Workspace(root, engine="local"))
    gc.freeze()
    threading.Thread(target=writer.keep_level, daemon=True).start()
    learning = Learning(workspace, ServeSettings.of(workspace))
    learning.start()
    with closing(learning), folder.held(shared := Path(listener.getsockname()).parent):
        while listener in wait([listener, lifeline]):
            writer.accept(listener)
        shutil.rmtree(shared)


def configured(app: App) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        lifespan="on",
        backlog=BACKLOG,
        timeout_keep_alive=app.settings.idle_seconds,
        timeout_graceful_shutdown=app.settings.shutdown_seconds,
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        log_level="warning",
    )
