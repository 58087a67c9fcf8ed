"""The processes of a benchmark: each side's, and the servers that they need."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from benchmarks.harness import timing

ROOT = Path(__file__).resolve().parents[2]
NEXTWATCH = (sys.executable, "-m", "nextwatch.cli")

Command = Sequence[str | int | Path]


class OverTheCapError(Exception):
    pass


def module(name: str, python: Path | None = None) -> Command:
    """What runs a module of benchmarks/, by default in this environment."""
    return python or sys.executable, "-m", f"benchmarks.{name}"


def nextwatch(*arguments: object) -> None:
    subprocess.run([*NEXTWATCH, *map(str, arguments)], stdout=sys.stderr, check=True)


def copy(source: Path, target: Path) -> Path:
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target)


def cached(folder: Path) -> Path:
    """Read its files once, as those of a running service would be in the system's cache."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            while file.read(2**24):
                pass
    return folder


@contextmanager
def started(command: Command, folder: Path, log: str = "output.log") -> Iterator[subprocess.Popen]:
    """A process in `folder` that ends with the block. If it has failed by then, so does the benchmark."""
    words = list(map(str, command))
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with (folder / log).open("w") as output:
        child = subprocess.Popen(words, cwd=folder, env=os.environ | {"PYTHONPATH": path}, stdout=output, stderr=output)
    try:
        yield child
    finally:
        failure = child.poll()
        child.terminate()
        child.wait()
        if failure:
            sys.exit(f"{' '.join(words)} ended with {failure}:\n{(folder / log).read_text()[-3000:]}")


def watch(command: Command, folder: Path, cap: float = np.inf) -> None:
    """Run a command to its end, or until its resident memory has passed `cap` bytes."""
    with started(command, folder) as child:
        while child.poll() is None:
            if timing.peak_bytes(child.pid) > cap:
                raise OverTheCapError
            time.sleep(0.1)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def redis(folder: Path, save: bool = False) -> Iterator[int]:
    """A server on a free loopback port. It loads the folder's dump, and with `save` writes one as it stops."""
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "86400 1" if save else ""]
    with started(command, folder, "redis.log") as server:
        await_answer(server, port, b"PING\r\n", b"+PONG")
        yield port


def await_answer(server: subprocess.Popen, port: int, question: bytes, answer: bytes) -> None:
    while server.poll() is None:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(question)
            if connection.recv(4096).startswith(answer):
                return
        time.sleep(0.05)
    raise RuntimeError(f"{server.args!r} ended before it answered.")
