"""Mixed load on a server while its model is swapped: errors, latency, memory, and then the audit.

    python benchmarks/soak.py WORKSPACE [--minutes 10] [--rate 50] [--workers 1]

It works on a copy of the workspace, and exits 1 on any error, wrong answer, lost event or mismatch.
"""

import argparse
import http.client
import json
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
import uuid
from collections import Counter, defaultdict
from itertools import cycle
from pathlib import Path
from time import monotonic

import numpy as np
import psutil

from nextwatch.serving import audit
from nextwatch.store import census, clock, duck
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.workspace import Workspace

READERS, SAMPLE, BATCH_EVENTS, WRITES_A_SECOND = 4, 20_000, 50, 4
SHORT = {"duration_seconds": {"lt": 600}}


class Load:
    """Visitors, each in a thread with a connection of its own, and what they saw."""

    def __init__(self, port, users, videos, has_durations):
        self.port, self.users, self.videos, self.has_durations = port, users, videos, has_durations
        self.stop, self.local = threading.Event(), threading.local()
        # Appending is atomic, so the threads need no lock.
        self.seconds, self.errors, self.degraded, self.models, self.accepted = defaultdict(list), [], [], [], []

    def run(self, visit, calls_a_second, seed):
        """Latency counts from when a call is sent. A visitor that has fallen behind does not pause."""
        self.local.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        self.local.due, self.local.gap, chance = monotonic(), 1 / calls_a_second, random.Random(seed)
        self.local.due += chance.random() * self.local.gap
        while not self.stop.is_set():
            try:
                visit(chance)
            except Exception as error:
                self.errors.append(f"{type(error).__name__}: {error}"[:200])
                self.local.connection.close()

    def call(self, kind, path, body):
        local, sent = self.local, json.dumps(body).encode()
        local.due += local.gap
        self.stop.wait(max(local.due - monotonic(), 0))
        began = monotonic()
        local.connection.request("POST", f"/v1/{path}", sent, {"Content-Type": "application/json"})
        response = local.connection.getresponse()
        text = response.read()
        self.seconds[kind].append(monotonic() - began)
        assert response.status == 200, f"{kind}: {response.status} {text.decode()}"
        return json.loads(text)

    def ask(self, kind, path, **body):
        answer = self.call(kind, path, body)
        self.degraded += answer["degraded"]
        self.models.append(answer["model"])
        return [item["video_id"] for item in answer["items"]], answer

    def read(self, chance):
        user, video = chance.choice(self.users), chance.choice(self.videos)
        kinds = {"recommend": 50, "paging": 10, "filters": 10, "explain": 3, "new user": 5, "related": 12, "rank": 10}
        (kind,) = chance.choices(list(kinds), list(kinds.values()))
        if kind == "related":
            shown, _ = self.ask(kind, "related", video_id=video, user_id=chance.choice([user, None]))
            assert shown and video not in shown, "related gave nothing, or its own video"
        elif kind == "rank":
            given = chance.sample(self.videos, min(100, len(self.videos)))
            assert set(self.ask(kind, "rank", user_id=user, video_ids=given)[0]) == set(given), "rank lost a video"
        else:
            filters = (
                (SHORT if self.has_durations else {"video_id": {"not_in": [video]}}) if kind == "filters" else None
            )
            body = {"user_id": uuid.uuid4().hex if kind == "new user" else user, "filters": filters}
            shown, answer = self.ask(kind, "recommend", explain=kind == "explain", **body)
            for _ in range(2 if kind == "paging" else 0):
                more, answer = self.ask(kind, "recommend", cursor=answer["cursor"], **body)
                shown += more
            assert len(set(shown)) == (30 if kind == "paging" else 10), f"{kind} gave too few videos, or repeats"

    def write(self, chance):
        """A batch of events, in which a user watches their best video, and now and then a new video."""
        user = chance.choice(self.users)
        shown, answer = self.ask("recommend", "recommend", user_id=user)
        rows = [{"user_id": user, "video_id": shown[0], "event": "watch", "watch_seconds": 90}]
        while len(rows) < BATCH_EVENTS:
            row = {"user_id": chance.choice(self.users), "video_id": chance.choice(self.videos)}
            is_watch = chance.random() < 0.3
            rows.append(
                row | {"event": "watch" if is_watch else "impression", "watch_seconds": 60 if is_watch else None}
            )
        rows = [row | {"timestamp": clock.now(), "event_id": uuid.uuid4().hex} for row in rows]
        self.accepted.append(self.call("events", "events", rows)["accepted"])
        assert self.accepted[-1] == len(rows), "an event was rejected"
        after, answer = self.ask("recommend", "recommend", user_id=user)
        assert shown[0] not in after or answer["degraded"], "a watched video came back"
        if chance.random() < 0.1:
            new = {"video_id": uuid.uuid4().hex, "duration_seconds": 120, "published_at": clock.now()}
            assert self.call("videos", "videos", [new])["accepted"] == 1, "a video was rejected"
            found, answer = self.ask("filters", "recommend", user_id=user, filters={"video_id": new["video_id"]})
            assert found == [new["video_id"]] or answer["degraded"], "a new video was not found"


def sample(workspace):
    """Users and videos that the log has events of, and whether any video has a length."""
    with duck.connect() as db:
        events, videos = (workspace.log.scan(db, table, workspace.log.head()) for table in ("events", "videos"))
        query = "SELECT DISTINCT {0} FROM {1} WHERE {0} IS NOT NULL ORDER BY hash({0}) LIMIT {2}"
        ids = [db.execute(query.format(column, events, SAMPLE)).fetchall() for column in ("user_id", "video_id")]
        (short,) = duck.row(db, f"SELECT count(*) FROM {videos} WHERE duration_seconds < 600")
    return *([value for (value,) in rows] for rows in ids), short > 100


def lines_of(log):
    """A native library may write a line that is not JSON."""
    lines = log.read_text().split("\n")[:-1]
    return [json.loads(line) if line.startswith("{") else {"level": "error", "message": line} for line in lines]


def megabytes(server, log):
    """Of each role's own memory. Mapped files are left out, since the system takes those pages back as it needs."""
    roles = {line["child"]: line["role"] for line in lines_of(log) if "child" in line}
    used = Counter()
    for child in psutil.Process(server.pid).children():
        if child.pid in roles:
            used[roles[child.pid]] += (child.memory_info().rss - child.memory_info().shared) / 2**20
    return used


def soak(workspace, options):
    models = ModelRegistry(workspace)
    swaps = cycle([options.other or models.register(models.load()).id, models.live_id()])
    workspace.online.materialize()
    events_before, log = census.count(workspace)["events"], workspace.root / "server.log"
    with socket.create_server(("127.0.0.1", 0)) as free:
        load = Load(free.getsockname()[1], *sample(workspace))
    nextwatch = [sys.executable, "-m", "nextwatch.cli", "-C", str(workspace.root)]
    serve = [*nextwatch, "serve", "--json", f"--port={load.port}", f"--workers={options.workers}"]
    memory, swapped = [], 0
    with log.open("w") as file, subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=file) as server:
        visitors = [(load.read, options.rate / READERS, seed) for seed in range(READERS)]
        visitors.append((load.write, 3 * WRITES_A_SECOND, READERS))
        threads = [threading.Thread(target=load.run, args=visitor) for visitor in visitors]
        try:
            url = json.loads(server.stdout.readline())["url"]
            while not is_ready(url):
                load.stop.wait(1)
            began = monotonic()
            for thread in threads:
                thread.start()
            for step in range(1, round(options.minutes * 60 / options.swap_seconds) + 1):
                if step > 1:
                    subprocess.run([*nextwatch, "models", "promote", next(swaps)], check=True, capture_output=True)
                    swapped += 1
                load.stop.wait(max(began + step * options.swap_seconds - monotonic(), 0))
                memory.append((monotonic() - began, megabytes(server, log)))
                print(f"{memory[-1][0]:.0f} s: {len(load.errors)} errors", file=sys.stderr)
        finally:
            load.stop.set()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            server.terminate()
    complaints = [line for line in lines_of(log) if line["level"] != "info"]
    lost = events_before + sum(load.accepted) - census.count(workspace)["events"]
    is_sound = report(load, memory, swapped, complaints, lost)
    print(f"Audit: {(audited := audit(workspace))}")
    return is_sound and not (audited.mismatches or audited.dropped)


def is_ready(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/readyz?strict=true"):
            return True
    except urllib.error.HTTPError:
        return False


def report(load, memory, swapped, complaints, lost):
    print("| Call | Count | p50 (ms) | p99 (ms) | Slowest (ms) |\n|---|---|---|---|---|")
    for kind, seconds in sorted(load.seconds.items()):
        p50, p99, slowest = 1000 * np.percentile(seconds, [50, 99, 100])
        print(f"| {kind} | {len(seconds):,} | {p50:.1f} | {p99:.1f} | {slowest:.0f} |")
    print("\n| After (s) | Workers (MiB) | Writer (MiB) |\n|---|---|---|")
    for seconds, used in memory:
        print(f"| {seconds:.0f} | {used['worker']:.0f} | {used['writer']:.0f} |")
    print(f"\nAnswers: {len(load.models) / memory[-1][0]:.0f} a second, by model {dict(Counter(load.models))}")
    print(f"Swaps: {swapped}\nErrors: {len(load.errors)} {dict(Counter(load.errors).most_common(5))}")
    print(f"Parts done without: {dict(Counter(load.degraded))}")
    print(f"Warnings and errors in the log: {dict(Counter(line['message'] for line in complaints))}")
    print(f"Events: {sum(load.accepted):,} acknowledged, {lost} lost", flush=True)
    was_swapped = not swapped or len(set(load.models)) > 1
    return not (load.errors or lost) and was_swapped


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=50, help="reads a second")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--swap-seconds", type=float, default=30)
    parser.add_argument("--other", metavar="ID", help="the model to swap with; by default a copy of the live one")
    options = parser.parse_args()
    if Workspace(options.workspace).database.dialect.name != "sqlite":
        parser.error("a copy of this workspace would write to its PostgreSQL database. Use one on SQLite.")
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(
            options.workspace, Path(folder, "workspace"), ignore=shutil.ignore_patterns("keys.json", "requests")
        )
        sys.exit(0 if soak(Workspace(copy), options) else 1)


if __name__ == "__main__":
    main()
