"""Keeping a column of vectors level with the titles or the thumbnails that they are made from."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from nextwatch.store import applying, duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import history, registry
from nextwatch.store.features.aggregations import Vector, to_bytes
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace
from nextwatch.training.embedding.encoders import Thumbnails, Titles, Vectors
from nextwatch.training.embedding.projection import Projection

logger = logging.getLogger(__name__)

# Each commit has this many videos, so that a run that is stopped loses little. The first is the projection's sample.
_COMMIT_ROWS = 10_000
_NO_VECTOR = "[]"


@dataclass(frozen=True)
class EmbedReport:
    embedded: int = 0
    unreadable: int = 0


class Embedder:
    """Writes each video's vector to `column`, and a digest of what it was made from to `column` + `_of`.

    model: A folder or a name on Hugging Face. By default the one that filled the column before.
    column: By default `title_vector` or `thumbnail_vector`. A `Vector` feature must read it.
    folder: Where the thumbnails are.
    """

    def __init__(
        self,
        workspace: Workspace,
        source: Literal["titles", "thumbnails"] = "titles",
        *,
        model: str | None = None,
        column: str | None = None,
        folder: str | Path | None = None,
    ) -> None:
        if (source == "thumbnails") != (folder is not None) or not Path(folder or ".").is_dir():
            raise NextwatchError("Thumbnails, and only they, need --folder: the folder that has their files.")
        kind = Titles if source == "titles" else Thumbnails
        self._workspace, self._position = workspace, 0
        self.column = column or f"{kind.column}_vector"
        self._size = _declared_size(workspace, self.column)
        self._path = workspace.data / "encoders" / f"{quote(self.column, safe='')}.npz"
        earlier = Projection.load(self._path)
        if earlier is None and self._is_filled():
            raise self._taken("were imported, or whose file in data/encoders/ is lost")
        model = model or (earlier.model if earlier else kind.default_model)
        self.model = str(Path(model).resolve()) if Path(model).is_dir() else model
        logger.info("Loading %s", self.model)
        self._encoder = Titles(self.model) if folder is None else Thumbnails(self.model, Path(folder))
        if earlier:
            self._check(earlier)

    def catch_up(self) -> EmbedReport:
        """Embed what is new or has changed since the last call.

        The first call dates each vector like its title, so that training finds it in the past.
        Later calls write live rows, which hold from now.
        """
        log, after = self._workspace.log, self._position
        position = log.head()
        commits = [commit for commit in log.commits(after) if commit.table_name == "videos"]
        embedded = unreadable = 0
        if commits:
            # An import that was undone can have changed any video.
            pending = self._pending(position, after if all(commit.rows for commit in commits) else 0)
            for start in range(0, len(pending), _COMMIT_ROWS):
                rows = pending.slice(start, _COMMIT_ROWS)
                written = self._write(rows, live=after > 0)
                embedded, unreadable = embedded + written, unreadable + len(rows) - written
                logger.info("Embedded %s of %s videos", f"{embedded:,}", f"{len(pending):,}")
        self._position = position
        return EmbedReport(embedded, unreadable)

    def _pending(self, position: int, after: int) -> pa.Table:
        """The videos with a row after `after` whose vector is not of their latest value, in a fixed random order."""
        source, vector, made_of = map(duck.name, (self._encoder.column, self.column, f"{self.column}_of"))
        with duck.connect() as db:
            past = history.History(db, self._workspace.log, position)
            stored = past.scan("videos", [self.column, f"{self.column}_of"])
            changed = f"(FROM {stored} SEMI JOIN {past.scan('videos', after=after)} USING (video_id))"
            query = f"""
                SELECT video_id, arg_max({source}, (_happened, _tie)) AS _value, left(md5(_value), 16) AS _digest,
                       count({vector}) > 0 AS _had_one,
                       make_timestamp(max(greatest(_happened, 0)) FILTER (coalesce({source}, {vector}) IS NOT NULL))
                           AS _since
                FROM {history.catalogue(changed, "videos")} GROUP BY video_id
                HAVING _value IS NOT NULL AND _digest IS DISTINCT FROM arg_max({made_of}, (_happened, _tie))
                ORDER BY md5(video_id)"""
            return duck.table(db, query)

    def _write(self, pending: pa.Table, live: bool) -> int:
        """Returns how many could be read. Any other loses the vector that it had, and is tried again next time."""
        vectors = self._encoder.encode(pending["_value"].to_pylist())
        read = vectors.any(axis=1)
        if read.any():
            vectors = vectors @ self._projection(vectors).directions
        lists = [json.dumps(vector.tolist(), separators=(",", ":")) for vector in to_bytes(vectors)]
        rows = pa.table(
            {
                "video_id": pending["video_id"],
                self.column: pc.if_else(read, lists, _NO_VECTOR),
                f"{self.column}_of": pc.if_else(read, pending["_digest"], "nothing"),
                "received_at": pending["_since"],
            }
        ).filter(read | pending["_had_one"].to_numpy())
        if len(rows):
            import_rows(self._workspace, "videos", rows, live=live)
        return int(read.sum())

    def _projection(self, vectors: Vectors) -> Projection:
        with self._workspace.lock:
            projection = Projection.load(self._path)
            if projection is None:
                projection = Projection.fit(self.model, self._encoder.fingerprint, vectors, self._size)
                projection.save(self._path)
        self._check(projection)
        return projection

    def _check(self, projection: Projection) -> None:
        if not projection.is_of(self._encoder.fingerprint):
            raise self._taken(f"came from another model, known then as {projection.model}")
        if projection.directions.shape[1] != self._size:
            raise self._taken(f"have {projection.directions.shape[1]} numbers, not {self._size}")

    def _is_filled(self) -> bool:
        with duck.connect() as db:
            videos = history.History(db, self._workspace.log, self._workspace.log.head()).scan("videos", [self.column])
            return bool(duck.row(db, f"SELECT count({duck.name(self.column)}) FROM {videos}")[0])

    def _taken(self, reason: str) -> NextwatchError:
        return NextwatchError(
            f"The column {self.column} has vectors that {reason}, and new ones would not compare with them. "
            "Declare a Vector feature on another column, and name that with --column."
        )


def _declared_size(workspace: Workspace, column: str) -> int:
    applying.apply(workspace)
    for view in registry.current(workspace.database).stored:
        for feature in view.features.values():
            if view.table == "videos" and isinstance(feature, Vector) and feature.column == column:
                return feature.size
    raise NextwatchError(
        f"No feature reads the column {column}. In feature_repo/features.py, import Vector from "
        f'nextwatch.store.declare, add `vectors = view("vectors", videos, by=video, {column}=Vector("{column}"))`, '
        "and list it in the services content and ranking."
    )
