"""Joining labels to the features as they were served, and recomputing only what the feature log cannot give."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store import served
from nextwatch.store.clock import HOUR, MINUTE, NEVER
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns, registry
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.features.definitions import DistributionView, EmbeddingView
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import ABSENT, Texts
from nextwatch.store.log import Log
from nextwatch.training.samples import REQUEST, Samples, request_keys

Rows = NDArray[np.intp]

# A page may be seen this long after it was served, or by a slow clock this long before.
_LATEST, _EARLIEST = 6 * HOUR, 5 * MINUTE


def join(store: FeatureStore, plan: Plan, samples: Samples, fit: Fit, position: int) -> Columns:
    """The plan's features for each row. A row whose request is in the feature log gets them as that request had them.

    A value that was not logged, or was logged under another definition or fit, is computed as of the request's time.
    For a request that was answered with defaults, that is done as they were made: for a user with no history.
    """
    keys = keys_of(plan, samples)
    if REQUEST not in samples.columns or not plan.features or not samples.numbers(REQUEST).any():
        return store.join(plan, keys, fit, position)

    times, users = samples.times.copy(), samples.texts("user_id")
    known_users, pieces = users.codes.copy(), list(_logged(store, plan, samples, fit))
    for rows, logged, _ in pieces:
        times[rows] = logged["timestamp"].cast(pa.int64()).to_numpy()
        known_users[rows[logged["with_defaults"].to_numpy()]] = ABSENT
    keys |= {REQUEST_TIME: columns.times(times), "user_id": Texts(known_users, users.vocabulary)}

    # The features that the same pieces have are recomputed for the same rows, in one join.
    alike: dict[tuple[bool, ...], list[str]] = {}
    for name in plan.features:
        alike.setdefault(tuple(name in usable for _, _, usable in pieces), []).append(name)
    features = Columns()
    for has, group in alike.items():
        given = [piece for piece, is_given in zip(pieces, has, strict=True) if is_given]
        places = np.concatenate([np.empty(0, np.intp), *(rows for rows, _, _ in given)])
        rest = np.delete(np.arange(len(samples)), places)
        # The log drops a list's padding, so one row is joined in any case, for its width.
        asked = rest if len(rest) else np.zeros(1, np.intp)
        needed = [name for name in group if len(rest) or plan.definitions.dtype(name).endswith("[]")]
        features |= store.join(Plan(plan.definitions, needed), columns.take(keys, asked), fit, position)
        order = np.argsort(np.append(places, rest))
        for name in group if given else ():
            parts = [chunk for _, logged, _ in given for chunk in logged[served.FEATURE + name].chunks]
            parts += [columns.to_arrow(columns.broadcast(features[name], len(rest)))] if len(rest) else []
            width = features[name].shape[-1] if name in features else 1
            features[name] = columns.from_arrow(
                pa.chunked_array(parts).take(order), plan.definitions.dtype(name), width
            )
    return {name: features[name] for name in plan.features}


def keys_of(plan: Plan, samples: Samples) -> Columns:
    names = ("user_id", "video_id", REQUEST_TIME, *plan.definitions.request_columns)
    return {name: samples.columns[name] for name in names if name in samples.columns}


def unlogged(store: FeatureStore, samples: Samples) -> int:
    """How many of the first samples the feature log cannot have."""
    if not len(samples) or not samples.numbers(REQUEST).any():
        return len(samples)
    files = served.files(store.workspace, int(samples.times[0]) - _LATEST, int(samples.times[-1]) + _EARLIEST)
    first_day = np.datetime64(files[0].parent.name, "us").astype(np.int64) if files else NEVER
    return int(samples.times.searchsorted(first_day - _EARLIEST))


def _logged(store: FeatureStore, plan: Plan, samples: Samples, fit: Fit) -> Iterator[tuple[Rows, pa.Table, set[str]]]:
    """Some of the samples, their rows of the feature log, and the features whose logged values hold."""

    @lru_cache
    def usable(definitions_version: str, fit_version: str) -> set[str]:
        then = registry.load(store.workspace.database, definitions_version)
        same = (name for name in plan.features if name in then.view_of)
        same = (name for name in same if then.fingerprint(name) == plan.definitions.fingerprint(name))
        return {name for name in same if _has_same_tables(store, plan, name, fit, fit_version)}

    users, videos, requests = samples.texts("user_id"), samples.texts("video_id"), samples.numbers(REQUEST)
    asked = pa.table({"row": np.arange(len(samples)), "request": requests, "user": users.codes, "video": videos.codes})
    times, undone = samples.times[requests != 0], _undone(store.workspace.log)
    start, stop = int(times.min()) - _LATEST, int(times.max()) + _EARLIEST
    is_taken = np.zeros(len(samples), bool)
    for batch in served.item_batches(store.workspace, start, stop, features=plan.features):
        if not len(batch):
            continue
        at = batch["timestamp"].cast(pa.int64()).to_numpy()
        items = {
            "item": np.arange(len(batch)),
            "request": request_keys(batch["request_id"]),
            "user": columns.texts_from_arrow(batch["user_id"]).codes_in(users.vocabulary),
            "video": columns.texts_from_arrow(batch["video_id"]).codes_in(videos.vocabulary),
        }
        stands = ~((undone[:, :1] <= at) & (at < undone[:, 1:])).any(axis=0)
        met = asked.join(pa.table(items).filter(stands), ["request", "user", "video"], join_type="inner")
        rows, first = np.unique(met["row"].to_numpy(), return_index=True)
        if (is_new := ~is_taken[rows]).any():
            is_taken[rows] = True
            names = usable(batch["definitions_version"][0].as_py(), batch["fit_version"][0].as_py())
            present = {name for name in names if served.FEATURE + name in batch.column_names}
            kept = batch.select(["timestamp", "with_defaults", *(served.FEATURE + name for name in present)])
            yield rows[is_new], kept.take(met["item"].to_numpy()[first[is_new]]), present


def _has_same_tables(store: FeatureStore, plan: Plan, feature: str, fit: Fit, version: str) -> bool:
    """Whether what the feature reads of a fit is the same in this one and in that of the version."""
    for name in plan.definitions.needs([feature]):
        view = plan.definitions.view_of[name]
        if isinstance(view, DistributionView | EmbeddingView):
            if not (store.workspace.fits / f"{version}.parquet").exists():
                return False
            table = view.table(name) if isinstance(view, EmbeddingView) else name
            if not fit.agrees_with(store.fit(version), table):
                return False
    return True


def _undone(log: Log) -> NDArray[np.int64]:
    """From when until when each import that was taken back had been served from. Those values are not learned."""
    if not (undone := [row for row in log.imports() if row.undone_at]):
        return np.empty((0, 2), np.int64)
    stamps = {commit.position: commit.committed_at for commit in log.commits(undone[0].position)}
    return np.array([(row.committed_at, stamps[row.undone_at]) for row in undone], np.int64)
