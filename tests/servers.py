"""Throwaway Redis and PostgreSQL servers on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    """Debian keeps PostgreSQL's server programs off the path."""
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    return found or pytest.skip(f"{name} is not installed")


class RedisServer:
    def __init__(self):
        self.redis = pytest.importorskip("redis")
        self.program, self.folder, self.port = program("redis-server"), tempfile.mkdtemp(), free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = self.redis.Redis.from_url(self.url)
        self.start()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", self.folder, "--save", ""]
        self.process = subprocess.Popen([self.program, *options], stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))
        wait_until(lambda: not self.client.info("persistence")["loading"])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        shutil.rmtree(self.folder)


class PostgresServer:
    def __init__(self):
        self.psycopg = pytest.importorskip("psycopg")
        initdb, self.pg_ctl = program("initdb"), program("pg_ctl")
        self.folder, self.port, self.numbers = tempfile.mkdtemp(), free_port(), count()
        # PostgreSQL will not run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run(initdb, "--username=nextwatch", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()

    def run(self, *command):
        command = [*command, "-D", self.folder]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        # Only the server is ever killed, and not the machine. Syncing would make its recovery wait for a busy disk.
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c max_connections=500 -c fsync=off"
        self.run(self.pg_ctl, "start", "-l", f"{self.folder}/server.log", "-o", options)

    def kill(self):
        self.run(self.pg_ctl, "stop", "-m", "immediate")

    def close(self):
        self.kill()
        shutil.rmtree(self.folder)

    def new_database(self):
        server, name = f"postgresql://nextwatch@127.0.0.1:{self.port}", f"test{next(self.numbers)}"
        with self.psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"
