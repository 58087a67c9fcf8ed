"""Commands, each in a process of its own, start-up included."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from benchmarks.harness import processes
from benchmarks.width.sites import Site

# Every other work needs these, in this order.
LOADING = {
    "feast apply": "feast apply",
    "import videos": "import videos videos.parquet",
    "import users": "import users users.parquet",
    "import events": "import events events",
}
WITHOUT_A_MODEL = {
    "demo": "demo demo",
    "init": "init fresh",
    "import --dry-run, all repeats": "import events events --dry-run",
    "status": "status",
    "imports": "imports",
    "feast plan": "feast plan",
    "rebuild": "rebuild",
    "feast materialize": "feast materialize 2020-01-01T00:00:00 2100-01-01T00:00:00",
    "feast materialize-incremental": "feast materialize-incremental 2100-01-01T00:00:00",
    "check": "check",
}
WITH_A_MODEL = {
    # That leaves `evaluate` and `daily` days that the model has not learned from.
    "train": "train --until {two_days_ago}",
    "models list": "models list",
    "models show": "models show m1",
    "experiment start": "experiment start trial --arm a=live --arm b=live",
    "recommend": "recommend {user}",
    "recommend --related": "recommend --related {video}",
    "audit": "audit --again",
    "recommend --all": "recommend --all --out all.parquet",
    "audit, a request for each user": "audit --again",
    "score": "score rows.parquet --out scored.parquet",
    "vectors videos": "vectors videos --out vectors.parquet",
    "vectors users": "vectors users --out vectors.parquet",
    "evaluate": "evaluate --on later",
    "evaluate --on last": "evaluate --on last",
    "compare": "compare --ranker lr,youtube",
}
# These change what the others would find, so they come last.
UPKEEP = {
    "experiment report": "experiment report",
    "experiment list": "experiment list",
    "experiment stop": "experiment stop",
    "daily": "daily --again",
    "models promote": "models promote m2",
    "models rollback": "models rollback",
    "models prune": "models prune",
    "keys create": "keys create --role read --name width --json",
    "keys list": "keys list",
    "keys revoke": "keys revoke {key}",
    "backup": "backup backup",
    "restore": "restore backup restored",
    "erase": "erase {user}",
    "import titles": "import videos titles.parquet",
    "embed": "embed",
    "models retire": "models retire",
    "undo": "undo 3",
}
COMMANDS = LOADING | WITHOUT_A_MODEL | WITH_A_MODEL | UPKEEP
_MAKES = {"demo": "demo", "init": "fresh", "backup": "backup", "restore": "restored"}
NEXTWATCH = (*processes.NEXTWATCH, "-C", "site")
FEAST = (sys.executable, "-m", "feast.cli.cli", "-c", "site/feature_repo")


def measure(site: Site, works: Iterable[str]) -> None:
    given = {"user": site.user(), "video": site.video(), "two_days_ago": datetime.now(UTC).date() - timedelta(days=2)}
    for work in works:
        if work == "keys revoke":
            given["key"] = json.loads((site.folder / "keys create.log").read_text())["id"]
        words = shlex.split(COMMANDS[work].format(**given))
        command = [*FEAST, *words[1:]] if words[0] == "feast" else [*NEXTWATCH, *words]
        if work in _MAKES:
            shutil.rmtree(site.folder / _MAKES[work], ignore_errors=True)
        log = site.folder / f"{work}.log"
        with log.open("w") as output:
            child = subprocess.Popen(command, cwd=site.folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise RuntimeError(f"{work} ended with {child.returncode}:\n{log.read_text()[-2000:]}")
        site.record(work, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
