"""The peak memory of a training run at two sizes of log, with its samples on disk and in memory.

python -m benchmarks.samples.memory

Pages of mapped files are not counted, since the system takes them back when it needs to. Linux only.
"""

import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness.options import Options
from benchmarks.harness.report import print_table, size
from benchmarks.harness.sites import END
from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import applying
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.workspace import Workspace
from nextwatch.training.pipeline import train_bundle
from nextwatch.training.settings import TrainSettings

# Users, and whether the samples go to disk.
RUNS = ((3000, False), (3000, True), (12_000, True))


def make(folder: Path, users: int) -> int:
    """Returns how many impressions the site has."""
    site = simulate(SiteConfig(users=users, videos=5000, channels=800), END)
    site.import_into(applying.init(folder))
    return len(site.truth)


def in_use() -> tuple[int, int]:
    """Bytes of the process's own memory, and of its files that have no name."""
    files = {}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if not (status := descriptor.stat()).st_nlink:
                files[status.st_ino] = status.st_size
    return 1024 * int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]), sum(files.values())


def measure(folder: Path, on_disk: bool) -> tuple[str, ...]:
    (folder / "nextwatch.toml").write_text(f"[store]\nmemory_gb = {0.5 if on_disk else 100}\n")
    samples = {"max_rows": 50_000, "piece_rows": 50_000 if on_disk else 10**9}
    settings = {"retriever": {"name": "popular"}, "ranker": {"max_rounds": 2}, "samples": samples}
    uses, began = [in_use()], time.process_time()
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(train_bundle, FeatureStore(Workspace(folder)), TrainSettings.parse(settings), END)
        while not run.done():
            uses.append(in_use())
            time.sleep(0.02)
    run.result()
    memory, disk = zip(*uses, strict=True)
    sizes = map(size, (max(memory), max(disk), in_use()[1] - disk[0]))
    return *sizes, f"{time.process_time() - began:.0f}"


def main() -> None:
    Options(__doc__).parse_args()
    rows, impressions = [], {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        for users, on_disk in RUNS:
            folder = Path(scratch, str(users))
            impressions[users] = impressions.get(users) or fresh.submit(make, folder, users).result()
            figures = fresh.submit(measure, folder, on_disk).result()
            rows.append((f"{impressions[users]:,}", "On disk" if on_disk else "In memory", *figures))
            print(*rows[-1], file=sys.stderr)
    print_table(rows, ("Impressions", "Samples", "Peak memory", "Peak disk", "Disk left in use", "CPU-s"))


if __name__ == "__main__":
    main()
