"""Running the API: a supervisor that holds the sockets, the workers that answer, and one writer."""

import ipaddress
import logging
import os
import socket
from collections.abc import Callable
from functools import partial

from prometheus_client.multiprocess import mark_process_dead

from nextwatch.serving.http import folder, logs, processes
from nextwatch.serving.http.keys import Keys
from nextwatch.serving.http.metrics import SHARED_FOLDER
from nextwatch.serving.http.settings import HttpSettings
from nextwatch.serving.http.supervisor import Lifeline, Pulse, Supervisor
from nextwatch.store.errors import NextwatchError
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"

# After the calls in flight, for the feature log and a compaction.
_DRAIN_SECONDS = 30


def serve(
    workspace: Workspace, port: int, workers: int = 1, host: str = HOST, announce: Callable[[str], None] | None = None
) -> None:
    """Until SIGINT or SIGTERM, from the main thread. `announce` gets the URL once calls can be sent there."""
    settings = HttpSettings.of(workspace)
    listener, is_public = listen(workspace, port, host)
    logs.configure()
    with listener, folder.made() as shared, socket.socket(socket.AF_UNIX) as jobs, Supervisor() as supervisor:
        jobs.bind(path := str(shared / folder.SOCKET))
        jobs.listen(processes.BACKLOG)
        os.environ[SHARED_FOLDER] = str(shared)
        # A request is too small to share among cores, and workers' idle threads would spin against each other.
        os.environ.setdefault("OMP_NUM_THREADS", "1")

        to_workers, to_writer = Lifeline(), Lifeline()
        work = partial(processes.work, workspace.root, listener, path, is_public, to_workers.end, to_writer.held)
        try:
            for _ in range(workers):
                pulse = Pulse()
                supervisor.start("worker", partial(work, pulse), pulse)
            supervisor.start("writer", partial(processes.write, workspace.root, jobs, to_writer.end))
            url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            logger.info("Listening", extra={"fields": {"url": url, "console": f"{url}/console", "docs": f"{url}/docs"}})
            if announce:
                announce(url)
            supervisor.watch(mark_process_dead)
            logger.info("Stopping, after the calls in flight")
        finally:
            for held in (listener, to_workers.held, to_writer.held):
                held.close()
            supervisor.join(settings.shutdown_seconds + _DRAIN_SECONDS)
    logger.info("Stopped")


def listen(workspace: Workspace, port: int, host: str = HOST) -> tuple[socket.socket, bool]:
    """The socket, and whether other machines can reach it."""
    try:
        # Where a name has both kinds of address, IPv4 comes first.
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        is_public = not ipaddress.ip_address(address[0]).is_loopback
        has_keys = any(not key.revoked_at for key in Keys(workspace).current().values())
        if is_public and not has_keys:
            raise NextwatchError(
                f"Other machines could call {host}, and there is no API key. Run `nextwatch keys create` first."
            )
        return socket.create_server(address, family=family, backlog=processes.BACKLOG), is_public
    except (OSError, UnicodeError) as error:
        cause = str(error).partition(" (while")[0]
        raise NextwatchError(
            f"Cannot listen on port {port} of {host}: {cause}. Choose another with --port or --host."
        ) from error
