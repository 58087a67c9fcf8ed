"""Keeping child processes alive, and ending them in order."""

import logging
import multiprocessing
import signal
import sys
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from time import monotonic, sleep

from nextwatch.serving.http import logs

logger = logging.getLogger(__name__)

# A new interpreter, since neither DuckDB nor LMDB can be carried across a fork.
_SPAWN = multiprocessing.get_context("spawn")
_TICK_SECONDS = 0.1
# So that a child that cannot start does not spin.
_RESTART_SECONDS = 1


class Lifeline:
    """A pipe that nothing is written to. Its far end wakes once every holder has let go, or has been killed."""

    def __init__(self) -> None:
        self.end, self.held = _SPAWN.Pipe(duplex=False)


class Child:
    def __init__(self, name: str, main: Callable[[], None]) -> None:
        self._name, self._main = name, main
        self._start()

    def revive(self, forget: Callable[[int], None]) -> None:
        """Start another process if this one has ended, after calling `forget` with its id."""
        if self._process.exitcode is not None and monotonic() > self._started + _RESTART_SECONDS:
            logger.error("A process ended, and is being replaced", extra=self._fields(code=self._process.exitcode))
            forget(self._process.pid or 0)
            self._process.close()
            self._start()

    def join(self, deadline: float) -> None:
        self._process.join(max(deadline - monotonic(), 0))
        if self._process.exitcode is None:
            logger.error("A process did not end in time, and was killed", extra=self._fields())
            self._process.kill()
            self._process.join()

    def _start(self) -> None:
        self._process: BaseProcess = _SPAWN.Process(target=_run, args=(self._main,), name=self._name)
        self._started = monotonic()
        # The child inherits this, so that Ctrl-C cannot break into its imports.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        logger.info("Started a process", extra=self._fields())

    def _fields(self, **more: object) -> dict[str, object]:
        return {"fields": {"role": self._name, "child": self._process.pid, **more}}


def supervise(children: Sequence[Child], forget: Callable[[int], None]) -> None:
    while True:
        sleep(_TICK_SECONDS)
        for child in children:
            child.revive(forget)


def _run(main: Callable[[], None]) -> None:
    # A signal often goes to every process at once. The supervisor acts on it, and lets go of the lifelines.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    logs.configure()
    try:
        main()
    except Exception:
        logger.exception("A process failed")
        sys.exit(1)
