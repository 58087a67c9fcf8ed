import socket
import threading
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from prometheus_client import values
from servers import wait_until

from nextwatch.serving.http import App, metrics, processes


@contextmanager
def _serving(workspace, *, is_public=False, **settings):
    with (workspace.root / "nextwatch.toml").open("a") as file:
        # A busy test machine must not pass for a slow store.
        file.write("\n[serve]\ndeadline_ms = 20000\n[serve.http]\n")
        file.writelines(f"{name} = {value}\n" for name, value in ({"read_seconds": 60} | settings).items())
    server = uvicorn.Server(processes.configured(App(workspace, is_public=is_public)))
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        wait_until(lambda: server.started)
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture
def serving(monkeypatch):
    """`with serving(workspace, **settings) as client`: one worker on loopback, in a thread of this process."""
    # Importing Feast makes the process keep its metrics in files, where every test's would add up.
    monkeypatch.delenv(metrics.SHARED_FOLDER, raising=False)
    monkeypatch.setattr(values, "ValueClass", values.MutexValue)
    return _serving


@pytest.fixture
def client(serving, workspace):
    with serving(workspace) as client:
        yield client
