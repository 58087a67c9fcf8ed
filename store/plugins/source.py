"""A table of the log, as a Feast data source."""

from collections.abc import Callable, Iterable
from typing import Any

from feast import RepoConfig, ValueType
from feast.data_source import DataSource
from feast.protos.feast.core.DataSource_pb2 import DataSource as DataSourceProto

from nextwatch.store.errors import NextwatchError
from nextwatch.store.plugins import tags
from nextwatch.store.tables import COLUMNS, ID_COLUMN, Table

_VALUE_TYPES = {
    "VARCHAR": ValueType.STRING,
    "VARCHAR[]": ValueType.STRING_LIST,
    "TIMESTAMP": ValueType.UNIX_TIMESTAMP,
    "BOOLEAN": ValueType.BOOL,
    "DOUBLE": ValueType.DOUBLE,
    "INTEGER": ValueType.INT32,
}


class LogSource(DataSource):
    """The events, the videos or the users.

    watch_threshold_seconds: How long a play must last to be a watch, for `on="watch"`, retrieval labels
        and the watched filter. A play of unknown length is one.
    watch_event: The kind of event that is a watch: "click", for a log that has no plays.
    """

    def __init__(self, table: Table, *, watch_threshold_seconds: float = 3, watch_event: str = "watch") -> None:
        if table not in ("events", *ID_COLUMN):
            raise NextwatchError(f"The log has no table '{table}'. It has events, videos and users.")
        spec: dict[str, Any] = (
            {"watch_threshold_seconds": watch_threshold_seconds, "watch_event": watch_event}
            if table == "events"
            else {}
        )
        time = "timestamp" if table == "events" else "received_at"
        super().__init__(name=f"{table}_log", timestamp_field=time, tags=tags.write(spec | {"table": table}))
        self.table = table

    @staticmethod
    def from_proto(data_source: DataSourceProto) -> Any:
        return LogSource(**tags.read(data_source.tags))

    def _to_proto_impl(self) -> DataSourceProto:
        return DataSourceProto(
            name=self.name,
            type=self.source_type(),
            data_source_class_type=f"{__name__}.LogSource",
            custom_options=DataSourceProto.CustomSourceOptions(),
            timestamp_field=self.timestamp_field,
            tags=self.tags,
        )

    def source_type(self) -> DataSourceProto.SourceType.ValueType:
        return DataSourceProto.CUSTOM_SOURCE

    def validate(self, config: RepoConfig) -> None:
        """The log always has its tables."""

    def get_table_column_names_and_types(self, config: RepoConfig) -> Iterable[tuple[str, str]]:
        return COLUMNS[self.table].items()

    @staticmethod
    def source_datatype_to_feast_value_type() -> Callable[[str], ValueType]:
        return _VALUE_TYPES.__getitem__
