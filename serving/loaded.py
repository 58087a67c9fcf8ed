"""A model in memory, with the videos that it can offer."""

from functools import partial

import numpy as np

from nextwatch.serving.live import LiveModel
from nextwatch.serving.retrieval.inventory import Inventory
from nextwatch.serving.settings import SourceFeatures
from nextwatch.store.catalogue import Catalogue
from nextwatch.store.feature_store import FeatureStore, request_time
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
        # The memo that `warm` last ran on, and what the model gave.
        self.warmed_on: Memo | None = None
        self._trial = np.zeros(0)

    def is_broken_by(self, definitions: Definitions) -> bool:
        live = self.live
        return live.definitions.version != definitions.version and bool(live.bundle.manifest.broken_by(definitions))

    def under(self, definitions: Definitions) -> LiveModel:
        if (live := self.live).definitions.version != definitions.version:
            self.live = live = self._plan(definitions)
        return live

    def warm(self, memo: Memo) -> None:
        """Run the model once. That starts its runtimes, and fills the tables between vocabularies."""
        live, inventory, catalogue = self.under(memo.definitions), self.inventory, self.inventory.catalogue
        videos = catalogue.texts(np.arange(min(catalogue.size, _TRIAL_VIDEOS), dtype=np.int32))
        rows = live.any_context() | request_time(None) | {"user_id": Texts.of([None])}
        features = live.user_plan.run(rows, memo, live.bundle.fit)
        user = live.bundle.retriever.user_vectors(features, 1)
        features |= live.video_plan.run(rows | {"video_id": videos}, memo, live.bundle.fit)
        self._trial = np.append(user, live.predict(features, user, videos).score)
        inventory.directions(Texts(np.zeros(0, np.int32), memo.vocabulary))
        inventory.nearest(np.nan_to_num(user[0]), 1, None)
        self.warmed_on = memo

    @property
    def gave_numbers(self) -> bool:
        """When it was warmed."""
        return bool(np.isfinite(self._trial).all())
