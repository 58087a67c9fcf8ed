"""Keeping child processes alive."""

import logging
import multiprocessing
import signal
import sys
from collections.abc import Callable
from time import monotonic, sleep
from typing import Self

from nextwatch.serving.http import logs

logger = logging.getLogger(__name__)

# A new interpreter, since neither DuckDB nor LMDB can be carried across a fork.
_SPAWN = multiprocessing.get_context("spawn")
_TICK_SECONDS = 0.1
# So that a child that cannot start does not spin.
_RESTART_SECONDS = 1
_HUNG_SECONDS = 60


class Lifeline:
    """A pipe that nothing is written to. Its `end` wakes once every holder has let go of `held`, or has been killed."""

    def __init__(self) -> None:
        self.end, self.held = _SPAWN.Pipe(duplex=False)


class Pulse:
    """How a child shows that it is not hung. It is watched from its first beat.

    Silence is counted in the supervisor's ticks, so a pause of the whole server or machine is nobody's fault.
    """

    def __init__(self) -> None:
        # 0 before the first beat.
        self._ticks = _SPAWN.RawValue("i")

    def beat(self) -> None:
        self._ticks.value = 1

    def has_stopped(self) -> bool:
        """To be asked once a tick."""
        if self._ticks.value:
            self._ticks.value += 1
        return bool(self._ticks.value * _TICK_SECONDS > _HUNG_SECONDS)

    def reset(self) -> None:
        self._ticks.value = 0


class _Child:
    def __init__(self, role: str, main: Callable[[], None], pulse: Pulse) -> None:
        self.role, self.main, self.pulse, self.started = role, main, pulse, monotonic()
        pulse.reset()
        self.process = _SPAWN.Process(target=_run, args=(main,), name=role)
        # The child inherits this, so that Ctrl-C cannot break into its imports.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self.process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        self.log(logging.INFO, "Started a process")

    def log(self, level: int, message: str, **more: object) -> None:
        logger.log(
            level, message, extra={"fields": {"role": self.role, "child": self.process.pid, **more}}, stacklevel=2
        )


class Supervisor:
    """In its `with` block, SIGINT and SIGTERM only end `watch`, however often they come."""

    def __enter__(self) -> Self:
        self._children: list[_Child] = []
        self._is_stopping = False
        self._handlers = {number: signal.signal(number, self._stop) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *failure: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def start(self, role: str, main: Callable[[], None], pulse: Pulse | None = None) -> None:
        self._children.append(_Child(role, main, pulse or Pulse()))

    def watch(self, forget: Callable[[int | None], None]) -> None:
        """Replace each child that ends or hangs, after calling `forget` with its id."""
        while not self._is_stopping:
            for place, child in enumerate(self._children):
                if child.pulse.has_stopped():
                    child.log(logging.ERROR, "A process is hung, and was killed")
                    child.process.kill()
                    child.pulse.reset()
                if child.process.exitcode is not None and monotonic() > child.started + _RESTART_SECONDS:
                    child.log(logging.ERROR, "A process ended, and is being replaced", code=child.process.exitcode)
                    forget(child.process.pid)
                    self._children[place] = _Child(child.role, child.main, child.pulse)
            sleep(_TICK_SECONDS)

    def join(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        for child in self._children:
            child.process.join(max(deadline - monotonic(), 0))
            if child.process.exitcode is None:
                child.log(logging.ERROR, "A process did not end in time, and was killed")
                child.process.kill()
                child.process.join()

    def _stop(self, *signalled: object) -> None:
        self._is_stopping = True


def _run(main: Callable[[], None]) -> None:
    # A signal often goes to every process at once, and the writer must outlast the workers.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    logs.configure()
    try:
        main()
    except Exception:
        logger.exception("A process failed")
        sys.exit(1)
