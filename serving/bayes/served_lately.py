"""Finding fresh impressions' features in the feature log, which costs the same however long the event log is."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nextwatch.serving.live import LiveModel, blank_memo
from nextwatch.store import clock, served
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.workspace import Workspace

_MOST_FILES, _REACH = 5000, 12 * clock.HOUR


class ServedLately:
    """It remembers which requests the newest files hold, of those that this model answered with its real features."""

    def __init__(self, workspace: Workspace, live: LiveModel) -> None:
        self._workspace, self._live = workspace, live
        self._requests: dict[Path, pa.Array] = {}
        # The log drops a list's padding, and a model needs it.
        nobody = live.any_request() | {"video_id": Texts.of([None])}
        example = live.plan.run(nobody, blank_memo(live.definitions), live.bundle.fit)
        self._kinds = {name: (live.definitions.dtype(name), column.shape[-1]) for name, column in example.items()}

    def features(self, shown: pa.Table, now: int) -> Iterator[tuple[NDArray[np.intp], Columns]]:
        """Some of the impressions, by row, and the model's features for them."""
        plan, wanted = self._live.plan, _keys(shown)
        paths = self._files_with(shown["request_id"], now)
        for batch in served.item_batches(self._workspace, features=plan.features, paths=paths):
            # An erasure can take a feature out of the log.
            if not {served.FEATURE + name for name in self._kinds}.issubset(batch.column_names):
                continue
            places = pc.index_in(wanted, _keys(batch), skip_nulls=True)
            if len(rows := np.flatnonzero(places.is_valid().to_numpy(zero_copy_only=False))):
                found = batch.take(places.drop_null())
                yield rows, {n: columns.from_arrow(found[served.FEATURE + n], *own) for n, own in self._kinds.items()}

    def _files_with(self, requests: pa.ChunkedArray, now: int) -> list[Path]:
        oldest = self._workspace.requests / served.name_at(max(now - _REACH, 0))
        recent = (path for path in served.newest(self._workspace, _MOST_FILES) if path >= oldest)
        self._requests = {path: self._requests[path] if path in self._requests else self._read(path) for path in recent}
        paths, known = list(self._requests), pa.chunked_array(self._requests.values(), pa.string())
        hits = np.flatnonzero(pc.is_in(known, requests.combine_chunks()).to_numpy())
        ends = np.cumsum([len(ids) for ids in self._requests.values()])
        return [paths[number] for number in np.unique(ends.searchsorted(hits, "right"))]

    def _read(self, path: Path) -> pa.Array:
        table = None if path.name.endswith(served.DEFAULTS) else served.read(path, ["request_id", "model"])
        if table is None:
            return pa.array([], pa.string())
        return table.filter(pc.field("model") == self._live.bundle.manifest.id)["request_id"].combine_chunks()


def _keys(rows: pa.Table) -> pa.Array:
    ids = (rows[name].cast(pa.string()).combine_chunks() for name in ("request_id", "user_id", "video_id"))
    return pc.binary_join_element_wise(*ids, "\0")
