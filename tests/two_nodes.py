"""Run a command beside a Ray cluster of two nodes: python tests/two_nodes.py [--no-cluster] COMMAND...

All of it is in namespaces of its own. The network has only loopback, and every process ends with the command.
The command finds the cluster in RAY_ADDRESS, and the second node's process in SECOND_NODE_PID.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

_OWN_USER = ["--map-root-user"] if os.geteuid() else []
UNSHARE = ["unshare", *_OWN_USER, "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]


def lacking():
    """Why it cannot run here, if it cannot."""
    if not all(map(shutil.which, ("unshare", "ip"))) or subprocess.run([*UNSHARE, "true"]).returncode:
        return "a network namespace cannot be made here"
    return None


def attempts_to_leave():
    """How often a process here has addressed anything beyond loopback."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def seal(home):
    assert os.getpid() == 1
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    socket.sethostname("localhost")
    (lookups := home / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    subprocess.run(["mount", "--bind", lookups, "/etc/nsswitch.conf"], check=True)
    # Without this file Ray asks the clouds' metadata services where it runs, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=str(home),
        RAY_TMPDIR=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        # Or it would report that they are off.
        RAY_USAGE_STATS_REPORT_URL="nowhere",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    )


def start_cluster():
    from ray.cluster_utils import Cluster

    cluster, node = Cluster(), {"num_cpus": 1, "object_store_memory": 10**8, "include_log_monitor": False}
    cluster.add_node(include_dashboard=False, no_monitor=True, **node)
    (raylet,) = cluster.add_node(**node).all_processes["raylet"]
    os.environ.update(RAY_ADDRESS=cluster.address, SECOND_NODE_PID=str(raylet.process.pid))
    return cluster


def main(command):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        seal(Path(home))
        cluster = None if command[0] == "--no-cluster" else start_cluster()
        code = subprocess.run(command if cluster else command[1:]).returncode
        if cluster:
            cluster.shutdown()
    sys.exit(code or (attempts_to_leave() and "A process tried to reach beyond loopback."))


if __name__ == "__main__":
    if os.getpid() != 1:
        os.execvp("unshare", [*UNSHARE, sys.executable, *sys.argv])
    main(sys.argv[1:])
