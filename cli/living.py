"""The demo's site in real time: its users call the real server, while the usual upkeep runs beside it."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator

from nextwatch.cli import output
from nextwatch.serving import Recommender, experiments, http
from nextwatch.serving.experiments import Arm
from nextwatch.simulator import Driver, InProcess, OverHttp, Run, SiteConfig
from nextwatch.store import clock
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

# A few requests a second, where the site's history has one in a minute or so.
_CROWD = 150
_STEP_SECONDS, _AUDIT_SECONDS = 2, 60
_CHORE_NICENESS = 15
# The experiment has run for this long when the server opens, so that it has results and `daily` has a day to judge by.
_LEAD, _LEAD_STEP = 2 * clock.DAY + 3 * clock.HOUR, 3 * clock.HOUR
# For how many days after its history the site goes on publishing.
_PUBLISHING_DAYS = 3
_ARMS = [
    Arm(name="control"),
    Arm(name="diverse", settings={"selection.diversity": 2}),
    Arm(name="learning", settings={"bayes.updates": True, "bayes.explore": 0.125}),
]
_RANKERS = "youtube,lightgbm,lr,fm,dcn"


def open_site(workspace: Workspace, config: SiteConfig, port: int) -> Run:
    """It opens early enough for `config.days` of history before the experiment. A port in use is refused now."""
    http.listen(workspace, port)[0].close()
    start = clock.now() - _LEAD - round(config.days * clock.DAY)
    return Run(config.model_copy(update={"days": config.days + _PUBLISHING_DAYS}), start)


def serve(workspace: Workspace, run: Run, port: int, *, is_quiet: bool) -> None:
    """Until Ctrl-C. The workspace has the run's history, and a live model."""
    _experiment_until_now(workspace, run)
    stopping, threads = threading.Event(), list[threading.Thread]()

    def begin(url: str) -> None:
        threads.append(threading.Thread(target=_visit, args=(run, url, stopping)))
        threads.append(threading.Thread(target=_keep_up, args=(workspace, stopping)))
        for thread in threads:
            thread.start()
        if not is_quiet:
            output.say(f"\nThe console is at {url}/console, and simulated users keep visiting. Ctrl-C stops it all.\n")

    try:
        http.serve(workspace, port, announce=begin)
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def _experiment_until_now(workspace: Workspace, run: Run) -> None:
    now = clock.now()
    logger.info("\nRunning an experiment on the site for %.0f simulated hours", (now - run.now) / clock.HOUR)
    with run.as_clock():
        experiments.start(workspace, "home-feed", _ARMS)
        with Recommender(workspace) as recommender:
            Driver(run, InProcess(recommender, workspace), step=_LEAD_STEP).advance(now)


def _visit(run: Run, url: str, stopping: threading.Event) -> None:
    driver, is_crowded = Driver(run, OverHttp(url)), False
    while not stopping.wait(_STEP_SECONDS):
        try:
            # A step ahead, so that an impression is dated after the request that gave it.
            driver.advance(max(clock.now() + round(_STEP_SECONDS * clock.SECOND), run.now))
        except Unavailable:
            # The server is starting or stopping.
            continue
        except NextwatchError as error:
            logger.warning("The simulated users have left: %s", error)
            return
        # Only now, or a crowd would have to catch up on the time that the start took.
        if not is_crowded:
            run.crowd(_CROWD)
            is_crowded = True


def _keep_up(workspace: Workspace, stopping: threading.Event) -> None:
    """As cron would: each command in a process of its own, which can be ended at any moment."""
    for chore in _chores(stopping):
        command = [sys.executable, "-m", "nextwatch.cli", "-C", str(workspace.root), *chore]
        # In its own session, so that Ctrl-C reaches only this process, which then ends it.
        with (
            tempfile.TemporaryFile("w+") as said,
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=said, start_new_session=True) as process,
        ):
            os.setpriority(os.PRIO_PROCESS, process.pid, max(_CHORE_NICENESS, os.nice(0)))
            while process.poll() is None:
                if stopping.wait(0.2):
                    process.terminate()
                    return
            if process.returncode:
                said.seek(0)
                logger.warning("`nextwatch %s` failed: %s", chore[0], "".join(said.readlines()[-1:]))


def _chores(stopping: threading.Event) -> Iterator[list[str]]:
    # Of the crowd's watches, the long ones are not reported yet.
    before_the_crowd = clock.to_iso(clock.now())
    yield ["check"]
    yield ["compare", "--ranker", _RANKERS, "--until", before_the_crowd]
    yield ["daily"]
    while not stopping.wait(_AUDIT_SECONDS):
        yield ["audit"]
