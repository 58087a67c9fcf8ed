"""The faults. Each function yields a fault's name, and the seconds that the server then took to recover."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.resilience.clients import VIDEOS
from benchmarks.resilience.stage import Stage, wait_for

Recoveries = Iterator[tuple[str, float]]

TRAIN = ("train", "--retriever", "popular", "--ranker", "lightgbm", "--set", "ranker.max_trees=20", "--promote")

# How many kills, and about how long the phase lasts.
_IN_THE_SERVER = {"ingest": (12, 0.01), "compaction": (12, 0.1), "materializing": (12, 0.04)}
_IN_TRAINING = {"fitting": (4, 1.0), "registering": (2, 0.02), "promoting": (2, 0.02)}
_IMPORTS, _REBUILDS, _WORKERS = 3, 3, 2
_OUTAGE_SECONDS = 4


def kills(stage: Stage, share: float) -> Recoveries:
    """`share` of the full number of each kind."""

    def times(count: int) -> range:
        return range(max(round(count * share), 1))

    for phase, (count, seconds) in _IN_THE_SERVER.items():
        for number in times(count):
            whole = number % 4 == 1
            if not stage.kill_during(phase, stage.server, seconds, whole=whole):
                raise RuntimeError("The server ended by itself.")
            if whole:
                # As a service manager would.
                stage.server.wait()
                stage.serve()
            yield f"kill -9 of {'the whole server' if whole else 'the writer'}: {phase}", stage.recovery()

    for _ in times(_IMPORTS):
        file = _file_to_import(stage)
        _kill_command(stage, "import", 0.03, "import", "events", file)
        yield "kill -9 of `import`: ingest", stage.recovery()
        _succeed(stage, "import", "events", file)
    for _ in times(_REBUILDS):
        _kill_command(stage, "materializing", 0.3, "rebuild")
        yield "kill -9 of `rebuild`: materializing", stage.recovery()
    for phase, (count, seconds) in _IN_TRAINING.items():
        for _ in times(count):
            _kill_command(stage, phase, seconds, *TRAIN)
            yield f"kill -9 of `train`: {phase}", stage.recovery()
    _succeed(stage, *TRAIN)
    _succeed(stage, "models", "prune", "--keep", 1)
    for _ in times(_WORKERS):
        children = psutil.Process(stage.server.pid).children()
        next(child for child in children if any(c.raddr for c in child.net_connections("tcp"))).kill()
        yield "kill -9 of one worker of two", stage.recovery()


def restarts(stage: Stage, redis, postgres) -> Recoveries:
    """Each server is killed, not shut down."""
    for name, server in (
        ("Redis, back empty", redis),
        ("Redis, with an old state", redis),
        ("PostgreSQL", postgres),
    ):
        if "old state" in name:
            redis.client.save()
        stage.recovery()
        server.kill()
        _endure(stage)
        server.start()
        yield f"Restart of {name}", stage.recovery()


def full_disk(stage: Stage, disk: Path) -> Recoveries:
    """What is left free decides which write is the first to fail."""
    ballast = disk / "ballast"
    for left in 0, 16_384, 131_072:
        with ballast.open("wb", buffering=0) as file:
            with suppress(OSError):
                while True:
                    file.write(bytes(2**20))
            file.truncate(os.fstat(file.fileno()).st_size - left)
        _endure(stage)
        ballast.unlink()
        yield "Full disk", stage.recovery()


def _endure(stage: Stage) -> None:
    """Wait until writes are refused, and see that every request is answered for some time after."""
    before = stage.statuses()
    wait_for(lambda: stage.statuses()["events", 503] > before["events", 503], "a write to be refused")
    time.sleep(_OUTAGE_SECONDS)
    ranks = {status for path, status in stage.statuses() - before if path == "rank"}
    if ranks != {200}:
        stage.clients[0].faults.append(f"Requests during an outage got {ranks}")


def _kill_command(stage: Stage, phase: str, seconds: float, *arguments: object) -> None:
    while not stage.kill_during(phase, process := stage.start(*arguments), seconds, whole=True):
        if process.wait():
            raise RuntimeError(f"`{arguments[0]}` failed.")
        if arguments[0] == "import":
            _file_to_import(stage)
        seconds /= 4
    process.wait()


def _succeed(stage: Stage, *arguments: object) -> None:
    if stage.start(*arguments).wait():
        raise RuntimeError(f"`{arguments[0]}` failed.")


def _file_to_import(stage: Stage) -> Path:
    """With new rows each time."""
    now, path = time.time_ns() // 1000, stage.scratch / "events.jsonl"
    row = {"event": "impression", "user_id": "client-in-a-file", "timestamp": now}
    rows = [row | {"video_id": VIDEOS[place % len(VIDEOS)], "position": place} for place in range(2000)]
    path.write_text("\n".join(map(json.dumps, rows)))
    stage.imported += rows
    return path
