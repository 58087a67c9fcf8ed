"""Ray as the engine. Its machines need the workspace's files, and never open the database or the online store."""

import logging
import os
import site
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from importlib import metadata, util
from pathlib import Path
from typing import Any

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError, Unavailable, lacking_extra
from nextwatch.store.shards.engines import RaySettings, Result

logger = logging.getLogger(__name__)

# Ray and torch then keep to loopback. Ray reads its switch when it is imported.
_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
# Rows go to their shards by DuckDB's hash, which is only the same within a version.
_PACKAGES = ("nextwatch", "duckdb")
_TASKS_A_CORE = 2


class Ray:
    """It connects when it is first given work, so other commands need no Ray."""

    is_remote = True

    def __init__(self, settings: RaySettings, data: Path, memory: int) -> None:
        self.settings = settings
        self._data = data
        self._memory = memory

    @property
    def width(self) -> int:
        return max(int(sum(node["CPU"] for node in self.nodes())), 1)

    def nodes(self) -> list[dict[str, float]]:
        """The resources of each machine that can take tasks."""
        return [node["Resources"] for node in _working(self._ray)]

    def run(self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """Ray runs a task again if its process or its machine dies."""
        ray, ahead = self._ray, self.width * _TASKS_A_CORE
        remote, running = ray.remote(_run), deque[Any]()
        # A task has one core. It spills in the workspace, where an erasure finds what a killed one leaves.
        limits = duck.Limits(self._memory // 4, self._data, threads=1)
        try:
            with explained():
                for task in tasks:
                    running.append(remote.remote(task, limits))
                    if len(running) >= ahead:
                        yield ray.get(running.popleft())
                while running:
                    yield ray.get(running.popleft())
        finally:
            for left in running:
                ray.cancel(left)

    @cached_property
    def _ray(self) -> Any:
        ray = _connected(self.settings.address or os.environ.get("RAY_ADDRESS"))
        _check_nodes(ray, self._data / "id")
        return ray


@contextmanager
def explained() -> Iterator[None]:
    """A task's own error, in place of Ray's account of it."""
    from ray.exceptions import RayError, RayTaskError

    try:
        yield
    except RayTaskError as error:
        raise error.cause from error
    except RayError as error:
        raise Unavailable(f"Ray failed: {str(error).strip()} `ray status` shows the cluster.") from error


def _connected(address: str | None) -> Any:
    if util.find_spec("ray") is None:
        raise lacking_extra("The engine ray", "ray")
    with _environment({} if address else _ON_LOOPBACK):
        import ray

        quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if ray.is_initialized():
            return ray
        # Even without `log_to_driver`, it would tell of a lost worker on standard output, which may be JSON.
        ray._private.worker._worker_logs_enabled = False
        if not address:
            logger.info("Starting Ray on this machine alone, as `[store.ray] address` names no cluster")
            with _environment(_home()):
                ray.init("local", include_dashboard=False, **quiet)
            return ray
    try:
        ray.init(address, **quiet)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise Unavailable(
            f"Ray cannot be reached at {address} ({error}). Run this on one of the cluster's machines, "
            "and check `[store.ray] address`."
        ) from error
    return ray


def _home() -> dict[str, str]:
    """Ray asks the clouds' metadata services where it runs, even with statistics off, unless it finds this file."""
    _homes.append(tempfile.TemporaryDirectory(prefix="nextwatch-ray-"))
    Path(_homes[-1].name, "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": _homes[-1].name, "PYTHONUSERBASE": site.getuserbase()}


# Each is deleted when the process ends.
_homes: list[tempfile.TemporaryDirectory[str]] = []


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


def _working(ray: Any) -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def _check_nodes(ray: Any, id_file: Path) -> None:
    def look() -> tuple[bool, list[str | None]]:
        """It is sent whole, so it also runs where nextwatch is not installed."""
        versions = [next((found.version for found in metadata.distributions(name=name)), None) for name in _PACKAGES]
        return id_file.exists() and id_file.read_text() == workspace_id, versions

    workspace_id, nodes, remote = id_file.read_text(), _working(ray), ray.remote(num_cpus=0)(look)
    if not nodes:
        raise Unavailable("The Ray cluster has no machine with a CPU. Add one with `ray start --address`.")
    on_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    with explained():
        seen = ray.get([remote.options(scheduling_strategy=on_node(n["NodeID"], soft=False)).remote() for n in nodes])
    ours = look()[1]
    for node, (has_workspace, versions) in zip(nodes, seen, strict=True):
        machine = f"Ray's machine {node['NodeManagerHostname']}"
        if not has_workspace:
            raise NextwatchError(
                f"{machine} does not have this workspace at {id_file.parents[1]}. "
                "Keep it on shared storage, under the same path on every machine."
            )
        for name, theirs, own in zip(_PACKAGES, versions, ours, strict=True):
            if theirs != own:
                raise NextwatchError(f"{machine} has {name} {theirs}, and this one {own}. Install the same on all.")


def _run(task: Callable[[], Result], limits: duck.Limits) -> Result:
    duck.keep_within(limits)
    return task()
