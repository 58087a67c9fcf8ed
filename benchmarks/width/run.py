"""The CPU time and peak memory of every command, call and endpoint, at each size and shape of data.

python -m benchmarks.width.run [--events N...] [--shapes NAME...] [--works PATTERN...] [--scratch DIR]

A work that has figures in the scratch folder is not run again, so a run can be stopped and taken up.
What a chosen work needs, such as the import or a model, is run too.
"""

import sys
from collections.abc import Callable
from fnmatch import fnmatch
from itertools import product
from multiprocessing import get_context

from benchmarks.harness import report
from benchmarks.harness.options import Options
from benchmarks.width import calls, commands, endpoints
from benchmarks.width.sites import SHAPES, Site

STAGES = (
    (commands, (*commands.LOADING, *commands.WITHOUT_A_MODEL, *commands.WITH_A_MODEL)),
    (calls, calls.CALLS),
    *((server, server.works) for server in endpoints.SERVERS),
    (commands, commands.UPKEEP),
)
WORKS = [work for _, works in STAGES for work in works]
WITHOUT_A_MODEL = {
    *commands.LOADING,
    *commands.WITHOUT_A_MODEL,
    *calls.WITHOUT_A_MODEL,
    *endpoints.OF_FEAST.works,
    "import titles",
    "embed",
    "backup",
    "restore",
    "erase",
    "undo",
}
NEEDS = {
    # A write costs less while there is no online store to advance.
    **dict.fromkeys((*calls.WITHOUT_A_MODEL, *endpoints.OF_FEAST.works), "rebuild"),
    "audit": "recommend",
    "audit, a request for each user": "recommend --all",
    "restore": "backup",
    "keys revoke": "keys create",
    "embed": "import titles",
    "models promote": "daily",
    "models rollback": "models promote",
    **dict.fromkeys(("experiment report", "experiment stop", "POST /console/api/experiment"), "experiment start"),
}


def apart(work: Callable[..., None], *arguments: object) -> bool:
    """In a new process, since a command's peak memory starts from its parent's. Says whether it succeeded."""
    process = get_context("spawn").Process(target=work, args=arguments)
    process.start()
    process.join()
    return not process.exitcode


def measure(site: Site, chosen: set[str], again: bool) -> bool:
    needed = set(commands.LOADING)
    for work in chosen:
        while work := NEEDS.get(work):
            needed.add(work)
    if not site.shape.measures:
        needed.remove("feast apply")
    if chosen - WITHOUT_A_MODEL:
        needed.add("train")
    due = (needed | chosen) - site.figures().keys() | (chosen if again else set())
    if not (site.folder / "site").exists() and not apart(site.write):
        return False
    stages = [(stage, [work for work in works if work in due]) for stage, works in STAGES]
    return all(apart(stage.measure, site, works) for stage, works in stages if works)


def cell(figures: dict[str, float] | None) -> str:
    return f"{report.duration(figures['cpu'])}, {figures['peak'] / 1e6:,.0f} MB" if figures else "-"


def main() -> None:
    parser = Options(__doc__)
    parser.add_scratch("the files, workspaces and figures")
    parser.add_argument("--events", type=int, nargs="+", default=[10**4, 10**6, 10**7], help="10000 or more")
    parser.add_subset("--shapes", SHAPES)
    parser.add_argument("--works", nargs="+", default=["*"], help="such as 'import *' or 'POST /v1/*'")
    parser.add_argument("--skip", nargs="+", default=[])
    parser.add_argument("--again", action="store_true", help="measure the chosen works anew")
    parser.add_argument("--show", action="store_true", help="only print what has been measured")
    given = parser.parse_args()
    if unknown := [own for own in given.works + given.skip if not any(fnmatch(work, own) for work in WORKS)]:
        parser.error(f"No work matches {unknown}. They are: {'; '.join(WORKS)}")

    def among(work: str, patterns: list[str]) -> bool:
        return any(fnmatch(work, pattern) for pattern in patterns)

    chosen = [work for work in WORKS if among(work, given.works) and not among(work, given.skip)]
    sites = [Site.of(given.scratch, *place) for place in product(given.events, given.shapes)]
    failed = [site for site in sites if not given.show and not measure(site, set(chosen), given.again)]
    figures = [site.figures() for site in sites]
    rows = [(f"`{work}`", *(cell(own.get(work)) for own in figures)) for work in chosen]
    report.print_table(rows, ("Work", *(f"{site.events:,} {site.folder.name}" for site in sites)))
    sys.exit(f"Unfinished: {', '.join(str(site.folder) for site in failed)}" if failed else 0)


if __name__ == "__main__":
    main()
