"""What runs the tasks."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, Protocol, TypeVar

from pydantic import PositiveInt

from nextwatch.store.settings import Settings

Result = TypeVar("Result")
EngineName = Literal["local", "ray"]


class RaySettings(Settings):
    # The head's HOST:PORT, or "auto". By default RAY_ADDRESS; with neither, Ray is started on this machine alone.
    address: str | None = None
    # How many processes train a network together. By default one for each GPU, or else for each machine.
    trainers: PositiveInt | None = None


class Engine(Protocol):
    @property
    def is_remote(self) -> bool: ...

    @property
    def width(self) -> int:
        """How many tasks it runs at once."""

    def run(self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """The results in order. It runs only so far ahead of the caller, so they need not all fit in memory."""


class Local:
    """One task at a time, in this process."""

    is_remote = False
    width = 1

    def run(self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        return (task() for task in tasks)
