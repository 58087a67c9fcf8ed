"""Feast's `push`, as a live write to the log."""

import threading
from collections.abc import Iterable
from typing import Any

import pandas as pd
import pyarrow as pa
from feast import RepoConfig
from feast.data_source import DataSource
from feast.infra.passthrough_provider import PassthroughProvider

from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import import_rows
from nextwatch.store.plugins import tags
from nextwatch.store.plugins.opening import Opener
from nextwatch.store.plugins.source import LogSource


class LogProvider(PassthroughProvider):
    """The log feeds both paths, so every push mode does the same. A frame delivered twice counts once."""

    def __init__(self, config: RepoConfig) -> None:
        super().__init__(config)
        self._store = Opener.of(config)
        self._pushed = threading.local()

    def ingest_df(self, feature_view: Any, df: pd.DataFrame, field_mapping: Any = None) -> None:
        if tags.read(feature_view.tags).get("kind") != "push":
            raise NextwatchError(
                f"{feature_view.name} is computed from the log, and cannot be written to. "
                'Push the rows that it is computed from, as in store.push("events", rows), or edit its file.'
            )
        self._pushed.columns = list(df.columns)
        report = import_rows(self._store().workspace, feature_view.batch_source.table, df, live=True)
        if report.rejected:
            raise NextwatchError(
                f"{report.rejected:,} of {len(df):,} rows were rejected, and the rest are stored. "
                f"{'. '.join(map(str, report.errors[:5]))}. Mend them and push again: a repeat counts once."
            )

    def ingest_df_to_offline_store(self, feature_view: Any, table: pa.Table) -> None:
        self.ingest_df(feature_view, table.to_pandas())

    def get_table_column_names_and_types_from_data_source(
        self, config: RepoConfig, data_source: DataSource
    ) -> Iterable[tuple[str, str]]:
        # Feast demands that a frame pushed offline has exactly these. The log takes any, so repeat the last frame's.
        if isinstance(data_source, LogSource) and hasattr(self._pushed, "columns"):
            return [(name, "VARCHAR") for name in self._pushed.columns]
        return super().get_table_column_names_and_types_from_data_source(config, data_source)
