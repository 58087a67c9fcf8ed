"""Clients that send events until they are acknowledged, and at once ask whether the server counts each just once."""

import random
import threading
import time
import uuid
from collections import Counter

from benchmarks.harness import api

VIDEOS = [f"v{number}" for number in range(1, 9)]

_COUNT = "user_video:impression_count"
_PAUSE_SECONDS = 0.2


class Client(threading.Thread):
    """Each is one user. Some name their events, and for the rest the server goes by the content."""

    def __init__(self, port: int, user: str, names_events: bool) -> None:
        super().__init__(daemon=True)
        self.user, self._names_events = user, names_events
        self.acknowledged: list[dict] = []
        self.statuses: Counter[tuple[str, int | str]] = Counter()
        self.faults: list[str] = []
        self.degraded = 0
        # When the newest write began that was then acknowledged and seen in a full answer.
        self.well_since = 0.0
        self.stopping = threading.Event()
        self._http = api.Client(port)
        self._random = random.Random(user)
        self._counts: Counter[str] = Counter()

    def run(self) -> None:
        while not self.stopping.wait(_PAUSE_SECONDS):
            rows = [self._event(number) for number in range(self._random.randint(1, 40))]
            while True:
                began = time.monotonic()
                if written := self._post("events", rows):
                    break
                # The server should go on answering. The batch may or may not count yet.
                self._rank()
                time.sleep(_PAUSE_SECONDS)
            if written["accepted"] + written["duplicates"] != len(rows):
                self.faults.append(f"Rows were rejected: {written}")
            self.acknowledged += rows
            self._counts.update(row["video_id"] for row in rows)
            if (counts := self._rank()) is not None:
                self.well_since = began
                if counts != self._counts:
                    self.faults.append(f"{self.user} was told {counts} and has sent {self._counts}")

    def _event(self, number: int) -> dict:
        row = {"event": "impression", "user_id": self.user, "video_id": self._random.choice(VIDEOS)}
        row |= {"timestamp": time.time_ns() // 1000, "position": number}
        return row | {"event_id": uuid.uuid4().hex} if self._names_events else row

    def _rank(self) -> Counter[str] | None:
        """The user's impressions of each video, unless the answer failed or did without the online store."""
        answer = self._post("rank", {"user_id": self.user, "video_ids": VIDEOS, "explain": True})
        if answer is None or answer.get("degraded"):
            self.degraded += answer is not None
            return None
        return Counter({item["video_id"]: item["features"][_COUNT] for item in answer["items"]})

    def _post(self, path: str, body: object) -> dict | None:
        try:
            reply = self._http.post(f"/v1/{path}", body)
        except ConnectionError:
            self.statuses[path, "no answer"] += 1
            return None
        self.statuses[path, reply.status] += 1
        if reply.status not in (200, 429, 503):
            self.faults.append(f"{reply.status} from {path}: {reply.content.decode()}")
        return reply.json() if reply.status == 200 else None
