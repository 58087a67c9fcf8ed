"""A model's video and user vectors. Their inner product is the retriever's score."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store import census, clock
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.workspace import Workspace
from nextwatch.training.offline_model import USER_VECTOR, OfflineModel, present
from nextwatch.training.samples import Samples

_CHUNK_USERS = 500_000


def video_vectors(workspace: Workspace, model: str | None = None) -> pa.Table:
    """`video_id` and `vector`, by the live model unless one is named. Videos added since have theirs from content."""
    offline, now = _open(workspace, model)
    videos, since = offline.catalogue(now)
    vectors = offline.extended(videos, now).videos.vectors
    return _table("video_id", videos.terms(0, len(vectors)), vectors).filter(since[: len(vectors)] < clock.NEVER)


def user_vectors(workspace: Workspace, model: str | None = None) -> pa.Table:
    """`user_id` and `vector`, from each user's features as they are now."""
    offline, now = _open(workspace, model)
    users, pieces = census.user_ids(workspace), [np.empty((0, offline.bundle.retriever.width), np.float32)]
    context: columns.Columns = {
        name: Texts.of([value]) for name, value in offline.bundle.manifest.usual_context.items()
    }
    for start in range(0, len(users), _CHUNK_USERS):
        ids = Texts.of(users[start : start + _CHUNK_USERS])
        rows = Samples({"user_id": ids, columns.REQUEST_TIME: columns.times(np.full(len(ids), now))}) | context
        pieces.append(offline.with_users(rows).numbers(USER_VECTOR))
    return _table("user_id", users, np.concatenate(pieces))


def _open(workspace: Workspace, model: str | None) -> tuple[OfflineModel, int]:
    store = FeatureStore(workspace)
    position, now = present(workspace.log)
    return OfflineModel(store, store.models.load(model), position), now


def _table(key: str, ids: list[str], vectors: NDArray[np.float32]) -> pa.Table:
    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({key: pa.array(ids, pa.string()), "vector": lists})
