"""Copying the Parquet files of ordinary Feast feature views into the log.

From there they are read like everything else, so a later edit of a file cannot change what a past
request saw. A row that the file gains is added, and one that it changes is corrected. One that it
loses stays.
"""

from collections.abc import Iterable

import duckdb

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.columns import scalar_of
from nextwatch.store.features.definitions import StoredView, ViewFile
from nextwatch.store.features.history import History
from nextwatch.store.ingest import erased
from nextwatch.store.ingest.arrival import Arrival
from nextwatch.store.workspace import Workspace

_TYPES = {"text": "VARCHAR", "float64": "DOUBLE", "float32": "FLOAT", "time": "TIMESTAMPTZ"}


def load_view_files(workspace: Workspace, views: Iterable[StoredView]) -> None:
    """A row dated in the future waits for a later load."""
    for view in views:
        if view.file:
            try:
                _load(workspace, view, view.file)
            except duckdb.Error as error:
                cause = str(error).splitlines()[0]
                raise NextwatchError(f"The view {view.name} cannot read {view.file.path}: {cause}") from error


def _load(workspace: Workspace, view: StoredView, file: ViewFile) -> None:
    path = workspace.feature_repo / file.path
    pattern = duck.path(path) + " || '/**/*.parquet'" * path.is_dir()
    with duck.connect() as db:
        db.execute(f"CREATE TEMP VIEW source AS FROM read_parquet({pattern}, union_by_name = true)")
        db.execute(f"CREATE TEMP TABLE file AS {_rows(view, file, 'received_at' in db.table('source').columns)}")
        if undated := duck.row(db, "SELECT count(*) FROM file WHERE timestamp IS NULL")[0]:
            raise NextwatchError(f"{undated:,} rows of {path} have no {file.timestamp}. Give them one, or remove them.")

        same_row = ", ".join([*(duck.name(key.name) for key in view.keys), "timestamp"])
        with workspace.log.writing() as commit:
            arrival = Arrival.at(workspace, commit, live=False)
            if view.keys[0].name == "user_id":
                erased.remove(workspace, db, "file", "timestamp", undated=True)
            stored = History(db, workspace.log, commit.position).rows(view)
            new = f"""
                SELECT * REPLACE ({arrival.known_at("received_at")} AS received_at)
                FROM (FROM file WHERE timestamp <= {arrival.now})
                ANTI JOIN (SELECT arg_max(_content, _position) AS _content FROM {stored} GROUP BY {same_row})
                USING (_content)"""
            if workspace.log.append(db, commit, "files", new, file.path):
                workspace.online.keep_up()


def _rows(view: StoredView, file: ViewFile, has_received_at: bool) -> str:
    """One row for each key and time: as in Feast, the one created last."""

    def column(name: str) -> str:
        return duck.name(file.renamed.get(name, name))

    keys = {
        duck.name(key.name): rf"regexp_replace({column(key.name)}::VARCHAR, '^(\d+)\.0$', '\1')" for key in view.keys
    }
    values = {}
    for name, aggregation in view.features.items():
        kind, is_list = _TYPES[scalar_of(aggregation.gives)], aggregation.gives.endswith("[]")
        value = f"to_json({column(name)}::{kind}[])" if is_list else f"{column(name)}::{kind}"
        values[duck.name(str(aggregation.column))] = f"({value})::VARCHAR"
    times = {
        "timestamp": f"{column(file.timestamp)}::TIMESTAMPTZ::TIMESTAMP",
        "received_at": "received_at::TIMESTAMPTZ::TIMESTAMP" if has_received_at else "NULL::TIMESTAMP",
        "_created": column(file.created) if file.created else "NULL",
    }
    selected = ", ".join(f"{sql} AS {name}" for name, sql in (keys | values | times).items())
    content = ", ".join([*keys, *values, "timestamp::VARCHAR"])
    return f"""
        SELECT * EXCLUDE (_created) REPLACE (greatest(timestamp, received_at) AS received_at),
               {duck.text(view.origin)} AS _view, md5(to_json([{content}])::VARCHAR)::UUID AS _content
        FROM (SELECT {selected} FROM source)
        QUALIFY row_number() OVER (PARTITION BY {", ".join(keys)}, timestamp ORDER BY _created DESC, _content) = 1"""
