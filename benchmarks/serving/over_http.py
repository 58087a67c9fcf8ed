"""Timing either side's server from outside."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from benchmarks.harness import api, timing
from benchmarks.harness.timing import Figures
from benchmarks.serving import protocol

CONNECTIONS, LOAD_SECONDS = 4, 12


def under_load(server: api.Server, users: list[str]) -> Figures:
    """Each connection asks again as soon as it is answered. Only good answers count."""
    waiting = cycle(users)

    def ask(seconds: float) -> list[bool]:
        answers, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            answers.append(_recommend(server, next(waiting)))
        return answers

    with ThreadPoolExecutor(CONNECTIONS) as pool:

        def ask_together(seconds: float) -> list[bool]:
            return [good for answers in pool.map(ask, [seconds] * CONNECTIONS) for good in answers]

        warm_up = ask_together(timing.WARM_UP_SECONDS)
        timed, figures = timing.once(lambda: ask_together(LOAD_SECONDS))
    rate, failures = sum(timed) / figures["seconds"], (warm_up + timed).count(False)
    return {"rate": rate, "failures": failures, "start_up": server.start_up_seconds} | _memory(server)


def beside_events(server: api.Server, users: list[str], rows: list[dict]) -> Figures:
    def send(batch: list[dict]) -> int:
        return _post(server, "events", batch).get("accepted", 0)

    answers = []
    send(protocol.stamped(rows[-1:]))
    with ThreadPoolExecutor(1) as pool:
        rate = pool.submit(protocol.send_events, send, rows)
        figures = timing.latencies(lambda user: answers.append(_recommend(server, user)), users)
    return figures | {"events": rate.result(), "failures": answers.count(False)}


def _memory(server: api.Server) -> Figures:
    """Of all its processes, with a shared page counted once; and what the largest has of its own."""
    every = [server.process, *server.process.children(recursive=True)]
    return {"memory": sum(own.memory_full_info().pss for own in every), "worker": max(map(api.own_bytes, every))}


def _recommend(server: api.Server, user: str) -> bool:
    answer = _post(server, "recommend", {"user_id": user, "k": protocol.K})
    return len(answer.get("items", ())) == protocol.K and not answer.get("degraded")


def _post(server: api.Server, path: str, body: object) -> dict:
    """Empty if it is refused."""
    reply = server.client.post(f"/v1/{path}", body)
    return reply.json() if reply.status == 200 else {}
