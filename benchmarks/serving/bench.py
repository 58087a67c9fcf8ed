"""Preparing each side in a scratch folder, and running one work or a server there."""

import os
import shutil
import time
from functools import cached_property
from pathlib import Path

from benchmarks.harness import api, processes, report, works
from benchmarks.harness.timing import Figures
from benchmarks.serving import over_http, protocol
from benchmarks.serving.workload import Workload


class Bench:
    """One size of site. Whatever writes to the workspace gets a fresh copy of it."""

    def __init__(self, scratch: Path, videos: int, peer_python: Path, posts_events: bool = True) -> None:
        self.posts_events = posts_events
        self._stock, self.workload = processes.module("serving.stock", peer_python), Workload(scratch, videos)
        self.workload.build()
        self.stock_folder, self.users = self.workload.root / "stock", protocol.requests(self.workload.data)

    def prepare_rivals(self) -> None:
        workload = self.workload
        workload.stage("stock", self._load_stock, workload.done_at("trained"))
        workload.stage("lsh", lambda: self.ours("build_lsh", workload.workspace), workload.done_at("trained"))

    def fresh_copy(self) -> Path:
        """Written through to the disk first, so that no timed write waits behind it."""
        folder = processes.copy(self.workload.workspace, self.workload.root / "served")
        os.sync()
        return folder

    def ours(self, work: str, folder: Path) -> Figures:
        return works.measure(f"ours {work}", [*processes.module("serving.ours"), work], processes.cached(folder))

    def stock(self, work: str) -> Figures:
        with processes.redis(processes.cached(self.stock_folder), save=work == "load") as port:
            return works.measure(f"stock {work}", [*self._stock, work, port], self.stock_folder)

    @cached_property
    def our_server(self) -> Figures:
        start, command = time.monotonic(), [*processes.NEXTWATCH, "serve", "--workers", 1, "--port"]
        with api.serving(command, processes.cached(self.fresh_copy())) as server:
            figures = over_http.under_load(server, self.users)
            if self.posts_events:
                busy = over_http.beside_events(server, self.users[::-1], protocol.live_events(self.workload.data))
                figures |= {f"busy_{name}": busy[name] for name in ("p50", "p99", "events", "failures")}
        report.progress(start, f"ours over HTTP, {self.workload.videos:,} videos", figures)
        return figures

    def stock_server(self) -> Figures:
        start = time.monotonic()
        with (
            processes.redis(processes.cached(self.stock_folder)) as port,
            api.serving([*self._stock, "serve", port], self.stock_folder) as server,
        ):
            figures = over_http.under_load(server, protocol.peer_requests(self.workload.data))
        report.progress(start, "stock over HTTP", figures)
        return figures

    def _load_stock(self) -> None:
        shutil.rmtree(self.stock_folder, ignore_errors=True)
        self.stock_folder.mkdir()
        self.ours("hand_over", self.workload.workspace)
        self.stock("load")
