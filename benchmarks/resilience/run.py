"""Kill the server and its neighbours, restart Redis and PostgreSQL, and fill the disk, under clients that retry.

python -m benchmarks.resilience.run [--only NAME...] [--share N] [--small-disk DIR]

It exits with 1 if an acknowledged event is lost or doubled, an answer is wrong, or the audit finds a mismatch or
has nothing to audit.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.harness import processes, report
from benchmarks.harness.options import Options
from benchmarks.resilience import faults
from benchmarks.resilience.stage import Stage
from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import applying
from tests.servers import PostgresServer, RedisServer

_MUST_BE_ZERO = ("Lost", "Doubled", "Wrong answers and 500s", "Mismatches")

Faults = Callable[[Stage], faults.Recoveries]


def main() -> None:
    parser = Options(__doc__)
    parser.add_subset("--only", ["kills", "restarts", "disk"])
    parser.add_number("--share", 1.0, "of the kills")
    parser.add_argument("--small-disk", type=Path, help="an empty file system to fill; else a tmpfs, which needs root")
    options = parser.parse_args()

    scratch = Path(tempfile.mkdtemp(prefix="nextwatch-resilience-"))
    print(f"The workspaces and the processes' output are in {scratch} until all has passed.", file=sys.stderr)
    site = _trained_site(scratch / "site")
    recoveries, verdicts = defaultdict(list), {}
    for name in options.only:
        with ExitStack() as cleanup:
            root, run = _prepare(name, site, scratch, options, cleanup)
            stage = cleanup.enter_context(Stage(root, scratch / f"{name}-output"))
            stage.recovery()
            for fault, seconds in run(stage):
                print(f"{fault}: recovered in {seconds:.1f} s", file=sys.stderr)
                recoveries[fault].append(seconds)
            verdicts[name] = stage.verdict()

    report.print_table(_recovery_rows(recoveries), ("Fault", "Times", "Recovery, median", "Longest"))
    checks = next(iter(verdicts.values()))
    report.print_table([(check, *(f"{v[check]:,}" for v in verdicts.values())) for check in checks], ("", *verdicts))
    if any(not own["Requests audited"] or any(own[check] for check in _MUST_BE_ZERO) for own in verdicts.values()):
        sys.exit(1)
    shutil.rmtree(scratch)


def _trained_site(root: Path) -> Path:
    workspace, site = applying.init(root), simulate(SiteConfig(users=300, videos=250, channels=25, days=8))
    site.import_into(workspace)
    workspace.database.dispose()
    processes.nextwatch("-C", root, *faults.TRAIN)
    return root


def _prepare(
    name: str, site: Path, scratch: Path, options: argparse.Namespace, cleanup: ExitStack
) -> tuple[Path, Faults]:
    if name == "kills":
        return shutil.copytree(site, scratch / name), lambda stage: faults.kills(stage, options.share)
    if name == "restarts":
        redis, postgres = (cleanup.enter_context(closing(server())) for server in (RedisServer, PostgresServer))
        root = shutil.copytree(site, scratch / name)
        settings = f'[store]\ndatabase = "{postgres.new_database()}"\nonline = "{redis.url}"\n'
        (root / "nextwatch.toml").write_text(settings)
        return root, lambda stage: faults.restarts(stage, redis, postgres)
    disk = options.small_disk or scratch / name
    if not options.small_disk:
        disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
        cleanup.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
    return shutil.copytree(site, disk / "site"), lambda stage: faults.full_disk(stage, disk)


def _recovery_rows(recoveries: dict[str, list[float]]) -> Iterator[report.Row]:
    for fault, seconds in recoveries.items():
        yield fault, str(len(seconds)), f"{statistics.median(seconds):.1f} s", f"{max(seconds):.1f} s"


if __name__ == "__main__":
    main()
