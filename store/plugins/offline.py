"""Feast's `get_historical_features`, answered by the point-in-time join."""

from typing import Any, Literal

import pandas as pd
import pyarrow as pa
from feast import FeatureView, OnDemandFeatureView, RepoConfig
from feast.infra.offline_stores.offline_store import OfflineStore, RetrievalJob, RetrievalMetadata
from feast.infra.registry.base_registry import BaseRegistry
from feast.repo_config import FeastConfigBaseModel

from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.definitions import DistributionView
from nextwatch.store.features.plan import Plan
from nextwatch.store.ingest.view_files import load_view_files
from nextwatch.store.plugins.entity_rows import chosen_fit, entity_array, output_name, read_rows
from nextwatch.store.plugins.opening import Opener


class DuckDBOfflineStoreConfig(FeastConfigBaseModel):
    type: Literal["nextwatch.store.plugins.offline.DuckDBOfflineStore"]


class DuckDBOfflineStore(OfflineStore):
    @staticmethod
    def get_historical_features(
        config: RepoConfig,
        feature_views: list[FeatureView],
        feature_refs: list[str],
        entity_df: pd.DataFrame | str | None,
        registry: BaseRegistry,
        project: str,
        full_feature_names: bool = False,
        **dates: Any,
    ) -> RetrievalJob:
        if not isinstance(entity_df, pd.DataFrame) or REQUEST_TIME not in entity_df:
            raise NextwatchError(f"entity_df must be a DataFrame with the join keys and {REQUEST_TIME}.")
        store = Opener.of(config)()
        definitions = store.definitions()
        # Feast adds the inputs of transforms to the refs, and some of those are tables, not values.
        views = {ref: definitions.view_of[definitions.resolve(ref)] for ref in feature_refs}
        refs = [ref for ref, view in views.items() if not isinstance(view, DistributionView)]
        return _Join(store, store.plan(definitions, refs), entity_df, full_feature_names)


class _Join(RetrievalJob):
    """One row for each entity row, in the same order."""

    def __init__(self, store: FeatureStore, plan: Plan, entities: pd.DataFrame, full_feature_names: bool) -> None:
        self._store = store
        self._plan = plan
        self._entities = entities
        self._full_feature_names = full_feature_names

    @property
    def full_feature_names(self) -> bool:
        return self._full_feature_names

    @property
    def on_demand_feature_views(self) -> list[OnDemandFeatureView]:
        """None are left for Feast to run: the plan has run them."""
        return []

    @property
    def metadata(self) -> RetrievalMetadata:
        times = self._entities[REQUEST_TIME]
        refs = list(map(self._plan.definitions.ref, self._plan.features))
        return RetrievalMetadata(refs, list(self._entities.columns.drop(REQUEST_TIME)), times.min(), times.max())

    def _to_arrow_internal(self, timeout: int | None = None) -> pa.Table:
        plan, entities = self._plan, self._entities
        load_view_files(self._store.workspace, plan.stored_views)
        values = self._store.join(plan, read_rows(plan, entities), chosen_fit(self._store, plan, entities))
        table = {str(name): entity_array(str(name), column) for name, column in entities.items()}
        for feature in plan.features:
            column = columns.broadcast(values.pop(feature), len(entities))
            table[output_name(plan, feature, self._full_feature_names)] = columns.to_arrow(column)
        return pa.table(table)

    def to_df(self, validation_reference: Any = None, timeout: int | None = None) -> pd.DataFrame:
        # Feast's own would hold three copies of the result at once.
        return self.to_arrow(validation_reference, timeout).to_pandas(self_destruct=True, split_blocks=True)
