"""What one worker process holds for its endpoints."""

import asyncio
import threading

from nextwatch.serving.console.desk import Desk
from nextwatch.serving.feature_log.audit import last_report
from nextwatch.serving.http.loader import Loader
from nextwatch.serving.http.metrics import Metrics
from nextwatch.serving.http.probes import Probes, State
from nextwatch.serving.http.settings import HttpSettings
from nextwatch.serving.http.threads import Threads
from nextwatch.serving.http.writer import Submit
from nextwatch.store.errors import Unavailable
from nextwatch.store.workspace import Workspace

_TICK_SECONDS = 1
# A worker takes no calls until it has tried to load the model, or for this long, so that they go to the others.
_START_SECONDS = 30
_CONSOLE_SECONDS = 60


class Worker:
    def __init__(self, workspace: Workspace, settings: HttpSettings, submit: Submit) -> None:
        self.submit = submit
        self.loader = Loader(workspace)
        self.scoring = Threads("scorer", settings.threads, settings.read_seconds)
        self.console, self.desk = Threads("console", 1, _CONSOLE_SECONDS), Desk()
        self.metrics = Metrics()
        self.workspace = workspace
        self._probes = Probes(workspace)
        self._scraping = Threads("metrics", 1, settings.read_seconds)
        self._tried, self._stopping = threading.Event(), threading.Event()

    async def start(self) -> None:
        for loop in (self._load, self._publish):
            threading.Thread(target=loop, name=loop.__name__.lstrip("_"), daemon=True).start()
        await asyncio.to_thread(self._tried.wait, _START_SECONDS)

    async def stop(self) -> None:
        """Returns once the feature log is on disk."""
        self._stopping.set()
        for part in (self.scoring, self.console, self._scraping, self._probes):
            part.close()
        await asyncio.to_thread(self.loader.close)

    async def state(self) -> State:
        return await self._probes.state(self.loader.health())

    async def scrape(self) -> bytes:
        state = await self.state()

        def render() -> bytes:
            self.metrics.publish(self.loader.health)
            return self.metrics.render(state, last_report(self.workspace))

        return await self._scraping.run(render)

    def _load(self) -> None:
        """So that the first model is there before a call needs it."""
        while not self._stopping.is_set():
            try:
                self.loader.get()
                return
            except Unavailable:
                pass
            finally:
                self._tried.set()
            self._stopping.wait(_TICK_SECONDS)

    def _publish(self) -> None:
        """Another worker may be asked for this one's counts."""
        while not self._stopping.wait(_TICK_SECONDS):
            self.metrics.publish(self.loader.health)
