"""Training a model with Ray Train. Every worker runs the model's own `train`, on a task that it maps from disk."""

import logging
import pickle
import signal
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.shards import Sharding
from nextwatch.store.shards.cluster import Ray, explained
from nextwatch.training.networks import NetworkSettings

logger = logging.getLogger(__name__)

Task = TypeVar("Task", contravariant=True)
Trained = TypeVar("Trained", covariant=True)

_TREES = "lightgbm"
_MAPPED_BYTES = 2**20
# A run that loses a worker starts again from its beginning.
_RESTARTS = 2


class Model(Protocol[Task, Trained]):
    @property
    def name(self) -> str: ...

    def train(self, task: Task) -> Trained: ...


def train(model: Model[Task, Trained], task: Task, sharding: Sharding | None) -> Trained:
    """On the cluster, if that is the engine and the model is a network or trees."""
    engine, is_network = sharding and sharding.engine, isinstance(model, NetworkSettings)
    if not (sharding and isinstance(engine, Ray) and (is_network or model.name == _TREES)):
        return model.train(task)
    with sharding.folder() as folder:
        with (folder / "task").open("wb") as file:
            _Packer(file, folder).dump((model, task))
        _fit(engine, folder, is_network)
        result: Trained | NextwatchError = pickle.loads((folder / "result").read_bytes())
    if isinstance(result, NextwatchError):
        raise result
    return result


def _fit(engine: Ray, folder: Path, is_network: bool) -> None:
    nodes = engine.nodes()
    from ray import train
    from ray.train.torch import TorchConfig, TorchTrainer
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    workers, resources = _workers(nodes, engine.settings.trainers, is_network)
    logger.info("  with Ray Train, on %s %s", workers, "worker" if workers == 1 else "workers")
    options: dict[str, Any] = {
        "train_loop_config": {"folder": folder},
        "scaling_config": train.ScalingConfig(
            num_workers=workers, use_gpu="GPU" in resources, resources_per_worker=resources
        ),
        "run_config": train.RunConfig(
            name="run", storage_path=str(folder), failure_config=train.FailureConfig(max_failures=_RESTARTS)
        ),
    }
    trainer: Any
    if workers == 1:
        # It has nobody to talk to, and so opens no port.
        trainer = DataParallelTrainer(_work, **options)
    else:
        # Unlike NCCL, it takes tensors wherever they are.
        trainer = TorchTrainer(_work, torch_config=TorchConfig(backend="gloo"), **options)
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        with explained():
            trainer.fit()
    except train.TrainingFailedError as error:
        cause = str(error).strip().splitlines()[-1]
        raise Unavailable(f"Training on Ray failed {_RESTARTS + 1} times: {cause} Ray's logs have more.") from error
    finally:
        # Ray Train leaves its own handler, which would swallow Ctrl-C and keep the run's controller alive.
        if signal.getsignal(signal.SIGINT) is not on_interrupt:
            signal.signal(signal.SIGINT, on_interrupt)


def _workers(nodes: list[dict[str, float]], wanted: int | None, is_network: bool) -> tuple[int, dict[str, float]]:
    """How many, and what each reserves: a GPU for a network where there are any, and the most cores that all can."""
    use_gpus = is_network and any(node.get("GPU") for node in nodes)

    def room(cores: int) -> int:
        return int(sum(min(node["CPU"] // cores, node.get("GPU", 0) if use_gpus else np.inf) for node in nodes))

    # LightGBM's learner for several machines grows worse trees than that for one.
    workers = (wanted or (room(1) if use_gpus else len(nodes))) if is_network else 1
    if workers > room(1):
        raise NextwatchError(f"`[store.ray] trainers` is {workers}, and the cluster has room for {room(1)}. Lower it.")
    cores = max(cores for cores in range(1, int(max(node["CPU"] for node in nodes)) + 1) if room(cores) >= workers)
    return workers, {"CPU": cores} | ({"GPU": 1} if use_gpus else {})


def _work(config: dict[str, Any]) -> None:
    from ray import train

    folder, number = config["folder"], train.get_context().get_world_rank()
    with (folder / "task").open("rb") as file:
        model, task = _Unpacker(file).load()
    try:
        result = model.train(task)
    except NextwatchError as error:
        # Every worker meets it, and starting again would not help.
        result = error
    if not number:
        (folder / "result").write_bytes(pickle.dumps(result))


class _Packer(pickle.Pickler):
    """A large array goes to a file of its own, without a copy in memory. The cluster itself does not travel."""

    def __init__(self, file: Any, folder: Path) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._folder, self._arrays = folder, 0

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, Sharding):
            return ""
        if not isinstance(value, np.ndarray) or value.nbytes < _MAPPED_BYTES or value.dtype.hasobject:
            return None
        self._arrays += 1
        np.save(path := self._folder / f"{self._arrays}.npy", value)
        return str(path)


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, path: str) -> Any:
        return np.asarray(np.load(path, mmap_mode="c")) if path else None
