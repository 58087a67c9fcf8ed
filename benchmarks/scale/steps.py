"""One step on a generated site, in a folder that holds the site's files and its workspace."""

import hashlib
import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.harness import timing
from benchmarks.harness.works import Works
from benchmarks.scale import workload
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.ingest import import_files
from nextwatch.store.workspace import Workspace

# Pairs that are asked of both paths after the last event: the first users and videos, the huge ones among them.
PROBED = 30
AFTERWARDS = workload.START + workload.DAYS * workload.DAY + workload.DAY // 24
PROBES = Path("probes.json")


class Steps(Works):
    def __init__(self) -> None:
        self.workspace = Workspace("workspace")
        self.store = FeatureStore(self.workspace)
        definitions = self.store.definitions()
        # No video has vectors here, and training leaves those features out too.
        refs = [ref for ref in definitions.service("ranking") if not ref.startswith("video_vectors:")]
        self.plan = self.store.plan(definitions, refs)

    def importing(self) -> timing.Figures:
        for table in ("videos", "users"):
            import_files(self.workspace, table, f"{table}.parquet")
        report, figures = self._measured(lambda: import_files(self.workspace, "events", "events"))
        return figures | {"rows": report.accepted, "kept": _size(self.workspace.data / "log")}

    def join(self) -> timing.Figures:
        """Every event is a row, as of its own time. The results are counted and dropped."""
        rows = _rows()
        first_probe = len(rows[REQUEST_TIME]) - PROBED**2

        def run() -> tuple[int, Columns]:
            joined, last = 0, {}
            for place, block in self.store.join_blocks(self.plan, rows, Fit()):
                joined, probed = place.stop, min(place.stop - first_probe, place.stop - place.start)
                for name, column in columns.take(block, slice(-probed, None)).items() if probed > 0 else ():
                    last[name] = last.get(name, []) + columns.to_list(column, probed)
            return joined, last

        (joined, probes), figures = self._measured(run)
        PROBES.write_text(json.dumps({name: _digest(values) for name, values in probes.items()}))
        return figures | {"rows": joined - PROBED**2, "features": len(probes)}

    def materialize(self) -> timing.Figures:
        _, figures = self._measured(lambda: self.store.materialize(rebuild=True))
        return figures | {"kept": _size(self.workspace.data / "online")}

    def compare(self) -> timing.Figures:
        """The probes, from the online store, against what the join gave."""
        rows = {name: Texts.of(ids) for name, ids in _probes().items()} | {REQUEST_TIME: columns.times(AFTERWARDS)}
        online = self.store.online.read(lambda snapshot: self.plan.run(rows, snapshot, Fit()))
        offline = json.loads(PROBES.read_text())
        if differing := [
            n for n, column in online.items() if _digest(columns.to_list(column, PROBED**2)) != offline[n]
        ]:
            raise AssertionError(f"Offline and online differ in {differing}")
        return {"values": len(online) * PROBED**2}

    def _measured(self, work: Callable[[], object]) -> tuple:
        """`disk` is the most that the workspace grew by, looking once a second."""
        sizes, done = [_size(self.workspace.data)], threading.Event()

        def watch() -> None:
            while not done.wait(1):
                sizes.append(_size(self.workspace.data))

        threading.Thread(target=watch, daemon=True).start()
        cpu = time.process_time()
        result, figures = timing.once(work)
        done.set()
        disk = max(*sizes, _size(self.workspace.data)) - sizes[0]
        return result, figures | {"cpu": time.process_time() - cpu, "disk": disk}


def _probes() -> dict[str, list[str]]:
    pairs = [(f"u{user}", f"v{video}") for user in range(PROBED) for video in range(PROBED)]
    return {"user_id": [user for user, _ in pairs], "video_id": [video for _, video in pairs]}


def _rows() -> Columns:
    files, probes = sorted(Path("events").iterdir()), _probes()
    count = sum(pq.read_metadata(file).num_rows for file in files) + PROBED**2
    rows = {name: Texts(np.empty(count, np.int32), Vocabulary(ids)) for name, ids in probes.items()}
    at, start = np.full(count, AFTERWARDS), 0
    for file in files:
        day = pq.read_table(file, columns=[*rows, "timestamp"])
        own = slice(start, start := start + len(day))
        at[own] = day["timestamp"].to_numpy().view(np.int64)
        for name, texts in rows.items():
            texts.codes[own] = columns.texts_from_arrow(day[name], texts.vocabulary).codes
    for name, texts in rows.items():
        texts.codes[start:] = texts.vocabulary.encode(probes[name])
    return rows | {REQUEST_TIME: columns.times(at)}


def _digest(values: list) -> str:
    """A float's `repr` gives back its every bit."""
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _size(folder: Path) -> int:
    total = 0
    with suppress(FileNotFoundError):
        for path in folder.rglob("*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_blocks * 512
    return total


if __name__ == "__main__":
    Steps.main()
