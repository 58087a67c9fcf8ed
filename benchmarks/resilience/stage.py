"""A real `nextwatch serve` under load, the means to kill a process in the middle of some work, and the checks."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness.processes import NEXTWATCH, free_port
from benchmarks.resilience.clients import Client
from nextwatch.serving import audit
from nextwatch.store import duck
from nextwatch.store.workspace import Workspace

_PATIENCE_SECONDS = 120


def wait_for(condition: Callable[[], object], what: str, pause: float = 0.02) -> object:
    end = time.monotonic() + _PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"Waited in vain for {what}.")
        time.sleep(pause)
    return result


class Stage:
    """`scratch` has the processes' output and marks, and is not on the workspace's disk."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self.root, self.scratch, self._port = root, scratch, free_port()
        self._marks = scratch / "marks"
        self._marks.mkdir(parents=True)
        self._started: list[subprocess.Popen] = []
        self.imported: list[dict] = []
        self.clients = [Client(self._port, f"client{n}", n == 0) for n in range(2)]

    def __enter__(self) -> "Stage":
        self.serve()
        for client in self.clients:
            client.start()
        return self

    def __exit__(self, *failure: object) -> None:
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def start(self, *arguments: object) -> subprocess.Popen:
        """A command, in a process group of its own."""
        path = os.pathsep.join(filter(None, [str(Path(__file__).with_name("spy")), os.environ.get("PYTHONPATH")]))
        variables = {"PYTHONPATH": path, "RESILIENCE_MARKS": str(self._marks)}
        variables["RESILIENCE_TRAINS"] = "yes" * (arguments[0] == "train")
        command = [*NEXTWATCH, "-C", str(self.root), *map(str, arguments)]
        with (self.scratch / "output.log").open("a") as log:
            process = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log, process_group=0)
        self._started.append(process)
        return process

    def serve(self) -> None:
        self.server = self.start("serve", "--port", self._port, "--workers", 2)

    def kill_during(self, phase: str, group: subprocess.Popen, within: float, *, whole: bool) -> bool:
        """Kill the process of the group that is in this phase, or the `whole` group. False if it ended first.

        The process is frozen at a random moment up to `within` seconds into the phase, and killed only if it
        is then still in it.
        """

        def victim() -> Path | None:
            for mark in self._marks.glob(f"{phase}.*"):
                with suppress(ProcessLookupError):
                    if os.getpgid(int(mark.suffixes[0][1:])) == group.pid:
                        return mark
            return None

        while isinstance(mark := wait_for(lambda: victim() or group.poll() is not None, phase, 0.002), Path):
            time.sleep(random.uniform(0, within))
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(int(mark.suffixes[0][1:]))
                process.suspend()
                wait_for(lambda: process.status() in ("stopped", "zombie"), "a process to stop", 0.001)  # noqa: B023
                if mark.exists():
                    os.killpg(group.pid, signal.SIGKILL) if whole else process.kill()
                    for own in self._marks.glob(f"*.{process.pid}.*"):
                        own.unlink()
                    return True
                process.resume()
            within /= 2
        return False

    def recovery(self) -> float:
        """Seconds from now until every client has had a write acknowledged, and has seen it in a full answer."""
        start = time.monotonic()
        wait_for(lambda: all(client.well_since > start for client in self.clients), "the server to recover")
        return time.monotonic() - start

    def statuses(self) -> Counter:
        return sum((client.statuses.copy() for client in self.clients), Counter())

    def verdict(self) -> dict[str, int]:
        """Stop the clients and the server, and compare the log with what was acknowledged."""
        for client in self.clients:
            client.stopping.set()
        wait_for(lambda: not any(client.is_alive() for client in self.clients), "the last acknowledgements")
        self.server.terminate()
        self.server.wait()
        rows = [*self.imported, *(row for client in self.clients for row in client.acknowledged)]
        sent = Counter((row["user_id"], row["timestamp"], row["position"]) for row in rows)
        workspace = Workspace(self.root)
        with duck.connect() as db:
            events = workspace.log.scan(db, "events", workspace.log.head())
            query = f"SELECT user_id, epoch_us(timestamp), position FROM {events} WHERE user_id ^@ 'client'"
            stored = Counter(db.execute(query).fetchall())
        report = audit(workspace, again=True)
        workspace.database.dispose()
        faults = [fault for client in self.clients for fault in client.faults]
        print(*faults[:5], *report.examples, sep="\n", end="", file=sys.stderr)
        return {
            "Events acknowledged": sent.total(),
            "Lost": (sent - stored).total(),
            "Doubled": (stored - sent).total(),
            "Wrong answers and 500s": len(faults),
            "Degraded answers": sum(client.degraded for client in self.clients),
            "Requests audited": report.requests,
            "Requests counted as dropped from the log": report.dropped,
            "Mismatches": report.mismatches,
        }
