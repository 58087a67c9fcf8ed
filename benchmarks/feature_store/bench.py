"""Preparing each side's stores in a scratch folder, and running one work on one of them in a new process."""

import json
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import aggregates
import numpy as np
import pandas as pd
import timing
import workload

HERE = Path(__file__).resolve().parent
WRITING_WORKS = ("ingest", "freshness")
# Past this, events start to leave our window and not stock's totals.
DATA_LIFE_SECONDS = 24 * 3600


class OverTheCapError(Exception):
    pass


@dataclass(frozen=True)
class Result:
    store: str
    figures: timing.Figures
    answers: pd.DataFrame | None


class Bench:
    """One size of data. What an earlier run prepared or materialized in the scratch folder is used again."""

    def __init__(self, scratch: Path, events: int, peer_python: Path, hot_share: float = 0.0) -> None:
        self.scratch, self.events, self.peer_python = scratch, events, peer_python
        self.root = scratch / f"{events}-events{'-hot' if hot_share else ''}"
        self._results: dict[tuple[str, str, str], Result] = {}
        ready = self.root / "ready"
        if not ready.exists() or time.time() - ready.stat().st_mtime > DATA_LIFE_SECONDS:
            shutil.rmtree(self.root, ignore_errors=True)
            workload.write(self.root / "data", events, hot_share)
            ready.touch()

    def measure(self, side: str, store: str, work: str, cap: float = np.inf) -> Result:
        if (side, store, work) not in self._results:
            if work == "materialize":
                folder = _copy(self.prepared(side), self.root / f"{side}-{store}")
            elif work in WRITING_WORKS:
                folder = _copy(self.materialized(side, store), self.root / "written")
            else:
                folder = self.prepared(side) if store == "offline" else self.materialized(side, store)
            self._results[side, store, work] = self._run(side, store, work, folder, cap)
        return self._results[side, store, work]

    def prepared(self, side: str) -> Path:
        folder = self.root / side
        if not (folder / "prepare.done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            if side == "stock":
                aggregates.write(self.root / "data")
            self._run(side, "offline", "prepare", folder)
        return folder

    def materialized(self, side: str, store: str) -> Path:
        folder = self.root / f"{side}-{store}"
        if not (folder / "materialize.done").exists():
            self.measure(side, store, "materialize")
        return folder

    def _run(self, side: str, store: str, work: str, folder: Path, cap: float = np.inf) -> Result:
        start, answers = time.monotonic(), folder / "answers.parquet"
        answers.unlink(missing_ok=True)
        command = [self.peer_python if side == "stock" else sys.executable, HERE / f"{side}.py", work]
        with _redis(folder, save=work == "materialize") if store == "Redis" else nullcontext() as port:
            _watch([*command, str(port)] if port else command, folder, cap)
        (folder / f"{work}.done").touch()
        figures = json.loads((folder / "figures.json").read_text())
        shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
        print(f"[{time.monotonic() - start:3.0f} s] {side} {store} {work} {shown}", file=sys.stderr)
        return Result(store, figures, pd.read_parquet(answers) if answers.exists() else None)


def _copy(source: Path, target: Path) -> Path:
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target)


def _watch(command: list[str | Path], folder: Path, cap: float) -> None:
    """Run a command to its end, or until its resident memory has passed `cap` bytes."""
    log = folder / "output.log"
    with log.open("w") as output:
        child = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        while child.poll() is None:
            if timing.peak_bytes(child.pid) > cap:
                raise OverTheCapError
            time.sleep(0.1)
    finally:
        child.kill()
        child.wait()
    if child.returncode:
        sys.exit(f"{' '.join(map(str, command))} ended with {child.returncode}:\n{log.read_text()[-3000:]}")


@contextmanager
def _redis(folder: Path, save: bool) -> Iterator[int]:
    """A server on a free loopback port. It loads the folder's dump, and with `save` writes one as it stops."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "86400 1" if save else ""]
    server = subprocess.Popen(["redis-server", *options, "--logfile", "redis.log"], cwd=folder)
    try:
        while not _answers_ping(port):
            if server.poll() is not None:
                sys.exit(f"redis-server did not start. See {folder / 'redis.log'}.")
            time.sleep(0.1)
        yield port
    finally:
        server.terminate()
        server.wait()


def _answers_ping(port: int) -> bool:
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"PING\r\n")
        return connection.recv(64).startswith(b"+PONG")
    return False
