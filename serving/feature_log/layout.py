"""The feature log's format: a Parquet row for each request.

Beside the request's id, snapshot, versions, arm, degraded parts and candidates (the returned first, in order), it has:

- `request.NAME`: the user, the time and the context;
- `user.FEATURE`: a feature that is the same for every candidate;
- `items.FEATURE`: a list of any other feature's values, for the returned candidates;
- `digest.FEATURE`: a digest of that feature's values for the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.serving.feature_log import digests
from nextwatch.serving.live import LiveModel
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Column, Columns
from nextwatch.store.features.vocabulary import Texts


class LoggedRequest(NamedTuple):
    id: str
    model: LiveModel
    # The snapshot: a position in the event log, and a time.
    position: int
    at: int
    rows: Columns
    videos: Texts
    features: Columns
    # The places, among the candidates, of those that were returned.
    returned: NDArray[np.intp]
    scores: NDArray[np.float64]
    # The parts that it was answered without.
    degraded: tuple[str, ...]
    experiment: str | None
    arm: str | None
    # The posterior's version, if one was used, and the positions on the page, from 1, that a draw from it filled.
    posterior: str | None
    explored: list[int]
    # Nobody is shown the answer, so it is audited and never trained on.
    is_preview: bool = False


def to_table(requests: Sequence[LoggedRequest]) -> pa.Table:
    """For requests that one model answered, and that had the same columns."""
    model, size = requests[0].model, len(requests)
    candidates = np.array([len(request.videos) for request in requests])
    returned = np.array([len(request.returned) for request in requests])
    starts = np.cumsum(candidates) - candidates
    shown = np.concatenate([start + request.returned for start, request in zip(starts, requests, strict=True)])
    rest = np.delete(np.arange(candidates.sum()), shown)
    in_order = np.concatenate([shown, rest])
    in_order = in_order[np.arange(size).repeat(candidates)[in_order].argsort(kind="stable")]

    videos, shown_starts = columns.concatenate([request.videos for request in requests]), _starts(returned)
    table = {
        "request_id": pa.array([request.id for request in requests]),
        "position": pa.array([request.position for request in requests], pa.int64()),
        "model": pa.repeat(model.bundle.manifest.id, size),
        "definitions_version": pa.repeat(model.definitions.version, size),
        "fit_version": pa.repeat(model.bundle.manifest.fit_version, size),
        "experiment": pa.array([request.experiment for request in requests], pa.string()),
        "arm": pa.array([request.arm for request in requests], pa.string()),
        "posterior": pa.array([request.posterior for request in requests], pa.string()),
        "explored": pa.array([request.explored for request in requests], pa.list_(pa.int32())),
        "is_preview": pa.array([request.is_preview for request in requests]),
        "degraded": pa.array([request.degraded for request in requests], pa.list_(pa.string())),
        "video_ids": _lists(videos[in_order], _starts(candidates)),
        "scores": _lists(np.concatenate([request.scores for request in requests])[shown], shown_starts),
    }
    for name in requests[0].rows:
        table[f"request.{name}"] = columns.to_arrow(columns.concatenate([r.rows[name] for r in requests]))
    for name in model.user_plan.features:
        table[f"user.{name}"] = columns.to_arrow(columns.concatenate([r.features[name] for r in requests]))
    names, sizes = model.video_plan.features, candidates.tolist()
    # One matrix is digested in a few long steps, during which requests have the interpreter to themselves.
    bits = np.empty((len(names), len(in_order)), np.uint64)
    for name, row in zip(names, bits, strict=True):
        values = columns.concatenate(list(map(columns.broadcast, [r.features[name] for r in requests], sizes)))
        table[f"items.{name}"], row[:] = _lists(values[shown], shown_starts), digests.row_bits(values)
    for name, digest in zip(names, digests.of_runs(bits.take(rest, axis=1), candidates - returned), strict=True):
        table[f"digest.{name}"] = pa.array(digest)
    return pa.table(table)


def _starts(lengths: NDArray[np.int64]) -> pa.Array:
    return pa.array(np.concatenate([[0], np.cumsum(lengths)]))


def _lists(values: Column, starts: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(starts, columns.to_arrow(values))
