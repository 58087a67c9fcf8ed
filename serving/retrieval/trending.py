"""The chart of the most watched videos, read from the online store."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nextwatch.serving.retrieval.charts import Chart, Keys
from nextwatch.store import clock
from nextwatch.store.catalogue import Catalogue
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.online.head import Head
from nextwatch.store.online.snapshot import Snapshot

_CHUNK = 2000
# Counts also fall with no write, as their windows move on.
_WHOLE_PASS_EVERY = 10 * clock.MINUTE


class Trending:
    def __init__(self, store: FeatureStore, catalogue: Catalogue, features: Sequence[str]) -> None:
        self.chart = Chart(catalogue)
        self._store, self._catalogue, self._features = store, catalogue, features
        self._head: Head | None = None
        self._passed_at = clock.BEGINNING

    def refresh(self) -> None:
        now, online = clock.now(), self._store.online
        is_whole = abs(now - self._passed_at) > _WHOLE_PASS_EVERY
        head, owners = online.read(lambda state: (state.head, state.changed_since(None if is_whole else self._head)))
        if len(owners):
            chunks = (owners[start : start + _CHUNK] for start in range(0, len(owners), _CHUNK))
            heat = np.concatenate([online.read(partial(self._heat, chunk)) for chunk in chunks])
            # An owner with no watches may be a channel, and must not become a video.
            is_video = (heat > 0) | (owners.codes_in(self._catalogue.ids) >= 0)
            self.chart.update(self._catalogue.rows(owners[is_video]), np.where(heat > 0, heat, np.nan)[is_video])
        self._head, self._passed_at = head, now if is_whole else self._passed_at

    def _heat(self, videos: Texts, snapshot: Snapshot) -> Keys:
        declared = [name for name in self._features if name.rpartition(":")[2] in snapshot.definitions.view_of]
        plan = self._store.plan(snapshot.definitions, declared)
        heat = np.zeros(len(videos))
        for counts in reversed(plan.run(request_time(snapshot) | {"video_id": videos}, snapshot, Fit()).values()):
            heat = np.nan_to_num(np.asarray(counts, float)).clip(0) + heat / (1 + heat)
        return heat
