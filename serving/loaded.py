"""A model in memory, with the videos that it can offer."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving.arrays import Vectors
from nextwatch.serving.live import LiveModel
from nextwatch.serving.retrieval.inventory import Inventory
from nextwatch.serving.settings import SourceFeatures
from nextwatch.store.catalogue import Catalogue
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models.bundle import Bundle
from nextwatch.store.online.memo import Memo

_TRIAL_VIDEOS = 100


class LoadedModel:
    """Arms that differ only in their settings share one."""

    def __init__(
        self, store: FeatureStore, bundle: Bundle, catalogue: Catalogue, definitions: Definitions, also: SourceFeatures
    ) -> None:
        self.id = bundle.manifest.id
        self.inventory = Inventory(bundle, catalogue)
        self._plan = partial(LiveModel, store, bundle, also=[also.history, also.language])
        self.live = self._plan(definitions)
        self._warmed_on: Memo | None = None

    def is_broken_by(self, definitions: Definitions) -> bool:
        live = self.live
        return live.definitions.version != definitions.version and bool(live.bundle.manifest.broken_by(definitions))

    def under(self, definitions: Definitions) -> LiveModel:
        if (live := self.live).definitions.version != definitions.version:
            self.live = live = self._plan(definitions)
        return live

    def check(self, memo: Memo) -> None:
        """Refuse a model that gives anything but numbers."""
        if not all(np.isfinite(values).all() for values in self._try_out(memo)):
            raise NextwatchError(f"The model {self.id} gives scores that are not numbers. Train again.")

    def warm(self, memo: Memo) -> None:
        """Start the runtimes and fill the tables between vocabularies, which a request would otherwise wait for."""
        if memo is not self._warmed_on:
            users, _ = self._try_out(memo)
            self.inventory.directions(Texts(np.zeros(0, np.int32), memo.vocabulary))
            self.inventory.nearest(np.nan_to_num(users[0]), 1, None)
            self._warmed_on = memo

    def _try_out(self, memo: Memo) -> tuple[Vectors, NDArray[np.float64]]:
        """The vector of an unknown user, and their scores of the first videos."""
        live, catalogue = self.under(memo.definitions), self.inventory.catalogue
        videos = catalogue.texts(np.arange(min(catalogue.size, _TRIAL_VIDEOS), dtype=np.int32))
        rows = live.any_request()
        features = live.user_plan.run(rows, memo, live.bundle.fit)
        users = live.bundle.retriever.user_vectors(features, 1)
        features |= live.video_plan.run(rows | {"video_id": videos}, memo, live.bundle.fit)
        return users, live.predict(features, users, videos).score
