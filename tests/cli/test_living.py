"""`demo --serve`, from where its model is trained."""

import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from servers import free_port, wait_until

from nextwatch.cli import living
from nextwatch.serving import experiments
from nextwatch.simulator import SiteConfig
from nextwatch.store import clock, served
from nextwatch.store.errors import NextwatchError

SCRIPT = """
import sys
from nextwatch.cli import living
from nextwatch.simulator import Run, SiteConfig
from nextwatch.store import clock
from nextwatch.store.workspace import Workspace

folder, port, config = sys.argv[1:]
run = Run(SiteConfig.model_validate_json(config), clock.now() - 8 * clock.DAY)
run.advance(clock.now() - clock.MINUTE)
living._CROWD, living._STEP_SECONDS = 1000, 0.5
living.serve(Workspace(folder), run, int(port), is_quiet=False)
"""


def test_users_keep_visiting_in_an_experiment_until_ctrl_c_ends_every_process(trained, site):
    port = free_port()
    command = [sys.executable, "-c", SCRIPT, trained.root, str(port), site.site.config.model_dump_json()]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as demo:
        try:
            assert any(f":{port}/console".encode() in line for line in demo.stdout)
            opened_at, position = clock.now(), trained.log.head()
            wait_until(lambda: trained.log.head() > position and len(served.requests(trained, opened_at)), 240)
            children = demo.children(recursive=True)
        finally:
            os.killpg(demo.pid, signal.SIGINT)
            print(log := demo.communicate()[1].decode())
    assert demo.returncode == 0 and "Traceback" not in log and "failed:" not in log
    wait_until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    arms = set(served.requests(trained, opened_at)["arm"].to_pylist())
    assert arms and arms <= {arm.name for arm in experiments.report(trained).arms if arm.users}


def test_a_port_in_use_is_refused_before_the_work(workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(NextwatchError, match="--port"):
        living.open_site(workspace, SiteConfig(), taken.getsockname()[1])
