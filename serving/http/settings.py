"""The `[serve.http]` section of the settings. Every bound is for one worker."""

from typing import Self

from pydantic import Field

from nextwatch.serving.settings import ServeSettings
from nextwatch.store.settings import Settings
from nextwatch.store.workspace import Workspace

MIB = 2**20
MAX_READ_BYTES = 4 * MIB
MAX_WRITE_BYTES = 16 * MIB


class HttpSettings(Settings):
    # One can run a model or search the index while the other has the interpreter. More only wait for it.
    threads: int = Field(2, ge=1, le=64)
    # How many calls of each kind can be in flight, waiting or running. One more gets a 429.
    max_reads: int = Field(128, ge=1)
    max_writes: int = Field(128, ge=1)
    max_erasures: int = Field(4, ge=1)
    # The bodies in flight of reads, and again of writes.
    max_body_mib: int = Field(32, ge=MAX_WRITE_BYTES // MIB)
    # How long a body may take to arrive, and a read to be answered.
    body_seconds: float = Field(30, gt=0)
    read_seconds: float = Field(5, gt=0)
    # How long a connection may go without a request. Proxies keep theirs for 60 s, and must be the ones to close.
    idle_seconds: int = Field(75, ge=1)
    # How long a shutdown waits for the calls in flight.
    shutdown_seconds: int = Field(20, ge=1)
    # A line for every call.
    access_log: bool = False

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        """This checks the scorer's settings too, so that a mistake in either stops the server from starting."""
        return cls.parse(ServeSettings.of(workspace).http, "serve.http.")
