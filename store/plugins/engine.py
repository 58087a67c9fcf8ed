"""Feast's `materialize` and `materialize-incremental`."""

from dataclasses import dataclass
from typing import Any, Literal

from feast.infra.common.materialization_job import (
    MaterializationJob,
    MaterializationJobStatus,
    MaterializationTask,
)
from feast.infra.compute_engines.base import ComputeEngine
from feast.infra.registry.base_registry import BaseRegistry
from feast.repo_config import FeastConfigBaseModel

from nextwatch.store.plugins.opening import Opener


class LogEngineConfig(FeastConfigBaseModel):
    type: Literal["nextwatch.store.plugins.engine.LogEngine"]


class LogEngine(ComputeEngine):
    """Advances every view to the head of the log, whatever the dates. Dates would skip late events."""

    @property
    def supports_batch(self) -> bool:
        return True

    @property
    def applies_materialization(self) -> bool:
        """Progress is kept with the online state. In the registry, a crash would leave views stuck."""
        return True

    def materialize(
        self, registry: BaseRegistry, tasks: MaterializationTask | list[MaterializationTask], **unused: Any
    ) -> list[MaterializationJob]:
        store = Opener.of(self.repo_config)()
        store.materialize()
        return [_Done(task) for task in (tasks if isinstance(tasks, list) else [tasks])]

    def update(self, *args: Any, **kwargs: Any) -> None:
        """The engine has no infrastructure."""

    def teardown_infra(self, *args: Any, **kwargs: Any) -> None:
        """As `update`."""


@dataclass
class _Done(MaterializationJob):
    task: MaterializationTask

    def status(self) -> MaterializationJobStatus:
        return MaterializationJobStatus.SUCCEEDED

    def error(self) -> None:
        return None

    def should_be_retried(self) -> bool:
        return False

    def job_id(self) -> str:
        return self.task.feature_view.name

    def url(self) -> None:
        return None
