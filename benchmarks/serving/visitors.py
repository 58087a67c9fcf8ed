"""The soak's visitors, who check each answer that they get."""

import random
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from benchmarks.harness.api import Client
from nextwatch.store import clock, duck
from nextwatch.store.workspace import Workspace

READERS, SAMPLE, BATCH_EVENTS = 4, 20_000, 50
# The writer makes about three calls for each batch.
WRITER_CALLS_A_SECOND = 12
READS = {"recommend": 50, "paging": 10, "filters": 10, "explain": 3, "new user": 5, "related": 12, "rank": 10}
SHORT = {"duration_seconds": {"lt": 600}}


class Crowd:
    """What the visitors ask about, and what they saw. Appending is atomic, so their threads need no lock."""

    def __init__(self, workspace: Workspace) -> None:
        with duck.connect() as db:
            events, videos = (workspace.log.scan(db, table, workspace.log.head()) for table in ("events", "videos"))
            query = "SELECT DISTINCT {0} FROM {1} WHERE {0} IS NOT NULL ORDER BY hash({0}) LIMIT {2}"
            self.users, self.videos = (
                [value for (value,) in db.execute(query.format(column, events, SAMPLE)).fetchall()]
                for column in ("user_id", "video_id")
            )
            (short,) = duck.row(db, f"SELECT count(*) FROM {videos} WHERE duration_seconds < 600")
        self.has_durations, self.stop = short > 100, threading.Event()
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.errors: list[str] = []
        self.degraded: list[str] = []
        self.models: list[str] = []
        self.accepted: list[int] = []

    @contextmanager
    def visiting(self, client: Client, reads_a_second: float) -> Iterator[None]:
        visitors = [Visitor(self, client, Visitor.read, reads_a_second / READERS, seed) for seed in range(READERS)]
        visitors.append(Visitor(self, client, Visitor.write, WRITER_CALLS_A_SECOND, READERS))
        for visitor in visitors:
            visitor.start()
        try:
            yield
        finally:
            self.stop.set()
            for visitor in visitors:
                visitor.join()


class Visitor(threading.Thread):
    """Latency counts from when a call is sent. A visitor that has fallen behind does not pause."""

    def __init__(self, crowd: Crowd, client: Client, visit: Callable, calls_a_second: float, seed: int) -> None:
        super().__init__()
        self._crowd, self._client, self._visit, self._chance = crowd, client, visit, random.Random(seed)
        self._gap = 1 / calls_a_second
        self._due = monotonic() + self._chance.random() * self._gap

    def run(self) -> None:
        while not self._crowd.stop.is_set():
            try:
                self._visit(self)
            except Exception as error:
                self._crowd.errors.append(f"{type(error).__name__}: {error}"[:200])

    def read(self) -> None:
        crowd, chance = self._crowd, self._chance
        user, video = chance.choice(crowd.users), chance.choice(crowd.videos)
        (kind,) = chance.choices(list(READS), list(READS.values()))
        if kind == "related":
            shown, _ = self._ask(kind, "related", video_id=video, user_id=chance.choice([user, None]))
            assert shown and video not in shown, "related gave nothing, or its own video"
        elif kind == "rank":
            given = chance.sample(crowd.videos, min(100, len(crowd.videos)))
            assert set(self._ask(kind, "rank", user_id=user, video_ids=given)[0]) == set(given), "rank lost a video"
        else:
            filters = SHORT if crowd.has_durations else {"video_id": {"not_in": [video]}}
            asker = uuid.uuid4().hex if kind == "new user" else user
            body = {"user_id": asker, "filters": filters if kind == "filters" else None}
            shown, answer = self._ask(kind, "recommend", explain=kind == "explain", **body)
            for _ in range(2 if kind == "paging" else 0):
                more, answer = self._ask(kind, "recommend", cursor=answer["cursor"], **body)
                shown += more
            assert len(set(shown)) == (30 if kind == "paging" else 10), f"{kind} gave too few videos, or repeats"

    def write(self) -> None:
        """A batch of events, in which a user watches their best video, and now and then a new video."""
        crowd, chance = self._crowd, self._chance
        user = chance.choice(crowd.users)
        shown, _ = self._ask("recommend", "recommend", user_id=user)
        rows: list[dict] = [{"user_id": user, "video_id": shown[0], "event": "watch", "watch_seconds": 90}]
        while len(rows) < BATCH_EVENTS:
            pair = {"user_id": chance.choice(crowd.users), "video_id": chance.choice(crowd.videos)}
            event, seconds = ("watch", 60) if chance.random() < 0.3 else ("impression", None)
            rows.append(pair | {"event": event, "watch_seconds": seconds})
        rows = [row | {"timestamp": clock.now(), "event_id": uuid.uuid4().hex} for row in rows]
        crowd.accepted.append(self._call("events", "events", rows)["accepted"])
        assert crowd.accepted[-1] == len(rows), "an event was rejected"
        after, answer = self._ask("recommend", "recommend", user_id=user)
        assert shown[0] not in after or answer["degraded"], "a watched video came back"
        if chance.random() < 0.1:
            new = {"video_id": uuid.uuid4().hex, "duration_seconds": 120, "published_at": clock.now()}
            assert self._call("videos", "videos", [new])["accepted"] == 1, "a video was rejected"
            found, answer = self._ask("filters", "recommend", user_id=user, filters={"video_id": new["video_id"]})
            assert found == [new["video_id"]] or answer["degraded"], "a new video was not found"

    def _ask(self, kind: str, path: str, **body: object) -> tuple[list[str], dict]:
        answer = self._call(kind, path, body)
        self._crowd.degraded.extend(answer["degraded"])
        self._crowd.models.append(answer["model"])
        return [item["video_id"] for item in answer["items"]], answer

    def _call(self, kind: str, path: str, body: object) -> dict:
        self._due += self._gap
        self._crowd.stop.wait(max(self._due - monotonic(), 0))
        reply = self._client.post(f"/v1/{path}", body)
        self._crowd.seconds[kind].append(reply.seconds)
        return reply.json()
