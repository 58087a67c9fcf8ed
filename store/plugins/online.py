"""Feast's `get_online_features`, answered by a plan on the workspace's online state."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from feast import FeatureService, RepoConfig
from feast.infra.online_stores.online_store import OnlineStore
from feast.online_response import OnlineResponse
from feast.protos.feast.types.Value_pb2 import RepeatedValue, Value
from feast.repo_config import FeastConfigBaseModel
from feast.type_map import feast_value_type_to_python_type

from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import request_time
from nextwatch.store.online.snapshot import Snapshot
from nextwatch.store.plugins.entity_rows import chosen_fit, output_name, read_rows
from nextwatch.store.plugins.opening import Opener
from nextwatch.store.plugins.response import ColumnResponse


class WorkspaceOnlineStoreConfig(FeastConfigBaseModel):
    type: Literal["nextwatch.store.plugins.online.WorkspaceOnlineStore"]


class WorkspaceOnlineStore(OnlineStore):
    _store: Opener | None = None

    def get_online_features(  # type: ignore[override]
        self,
        config: RepoConfig,
        features: list[str] | FeatureService,
        entity_rows: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        full_feature_names: bool = False,
        **unused: Any,
    ) -> OnlineResponse:
        self._store = self._store or Opener.of(config)
        store, given = self._store(), _by_column(entity_rows)

        def answer(snapshot: Snapshot) -> OnlineResponse:
            definitions = snapshot.definitions
            refs = definitions.service(features.name) if isinstance(features, FeatureService) else features
            plan = store.plan(definitions, refs)
            rows = request_time(snapshot) | read_rows(plan, given)
            values = store.look_up(snapshot, plan, rows, chosen_fit(store, plan, given))
            named = {output_name(plan, name, full_feature_names): column for name, column in values.items()}
            return ColumnResponse(given, named, rows)

        return store.online.read(answer)

    async def get_online_features_async(self, *args: Any, **kwargs: Any) -> OnlineResponse:
        return await asyncio.to_thread(self.get_online_features, *args, **kwargs)

    def update(self, *args: Any, **kwargs: Any) -> None:
        """The state follows the registry store, once that has accepted the change."""

    def teardown(self, *args: Any, **kwargs: Any) -> None:
        """As `update`."""

    def online_write_batch(self, *args: Any, **kwargs: Any) -> None:
        raise NextwatchError("Online values come from the log alone. Import the events instead.")

    def online_read(self, *args: Any, **kwargs: Any) -> Any:
        raise NextwatchError("Values depend on the time of the request. Use `get_online_features`.")


def _by_column(entity_rows: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> dict[str, list[Any]]:
    if isinstance(entity_rows, Mapping):
        given = {name: _plain(values) for name, values in entity_rows.items()}
    else:
        names = dict.fromkeys(name for row in entity_rows for name in row)
        given = {name: [row.get(name) for row in entity_rows] for name in names}
    if len({len(values) for values in given.values()}) != 1:
        raise NextwatchError("entity_rows must have at least one row, and columns of one length.")
    return given


def _plain(values: Any) -> list[Any]:
    """Feast's servers pass protocol buffers."""
    values = list(values.val if isinstance(values, RepeatedValue) else values)
    return list(map(feast_value_type_to_python_type, values)) if values and isinstance(values[0], Value) else values
