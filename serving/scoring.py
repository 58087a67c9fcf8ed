"""Scoring given (user, video, time) rows through the offline join."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa

from nextwatch.serving.live import LiveModel
from nextwatch.store import clock, duck
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.ingest import ImportOptions
from nextwatch.store.ingest.pairs import read_pairs_and_cells
from nextwatch.store.ingest.sheets import Rows
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)


def score(
    workspace: Workspace,
    rows: str | Path | Rows,
    options: ImportOptions | None = None,
    model: str | None = None,
) -> pa.Table:
    """The rows in their order, with `expected_watch_seconds` and `score`, by the live model unless one is named.

    Each is scored as of its own `timestamp`, or now if it has none.
    """
    store = FeatureStore(workspace)
    live = LiveModel(store, store.models.load(model), store.definitions())
    with duck.connect() as db:
        table, given = read_pairs_and_cells(db, rows, options or ImportOptions())
    position, now = workspace.log.head(), clock.now()

    videos = columns.texts_from_arrow(table["video_id"])
    pairs: columns.Columns = {
        **live.context({name: table[name] for name in table.column_names}),
        "user_id": columns.texts_from_arrow(table["user_id"]),
        "video_id": videos,
        REQUEST_TIME: columns.times(table["timestamp"].cast(pa.int64()).fill_null(now).to_numpy()),
    }
    scores, expected = np.empty((2, len(table)))
    for place, features in store.join_blocks(live.plan, pairs, live.bundle.fit, position):
        users = live.bundle.retriever.user_vectors(features, place.stop - place.start)
        predicted = live.predict(features, users, videos[place])
        scores[place], expected[place] = predicted.score, predicted.expected
        logger.info("Scored %s of %s rows", f"{place.stop:,}", f"{len(table):,}")

    seconds = pa.array(expected) if live.bundle.manifest.predicts_seconds else pa.nulls(len(table), pa.float64())
    taken = {name.lower() for name in given.column_names}
    added = {name: table[name] for name in ("user_id", "video_id") if name not in taken}
    added |= {"expected_watch_seconds": seconds, "score": pa.array(scores)}
    names = [f"original_{name}" if name.lower() in added else name for name in given.column_names]
    return pa.table([*given.columns, *added.values()], [*names, *added])
