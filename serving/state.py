"""What a serving process keeps in memory, and keeping that current in the background."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from nextwatch.serving.bayes.shelf import Shelf
from nextwatch.serving.lineup import Lineup
from nextwatch.serving.loaded import LoadedModel
from nextwatch.serving.retrieval.trending import Trending
from nextwatch.serving.settings import ServeSettings
from nextwatch.store import pacing
from nextwatch.store.catalogue import Catalogue
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.models.bundle import Bundle
from nextwatch.store.online.memo import Memo
from nextwatch.store.online.snapshot import Snapshot

logger = logging.getLogger(__name__)

_REFRESH_SECONDS = 0.5
_WARMING_CHUNK = 2000


class ServingState:
    """Requests read it from any thread."""

    def __init__(self, store: FeatureStore, settings: ServeSettings, *, is_server: bool) -> None:
        """A server reads every video's features now instead of during requests, and starts with no online store."""
        self.store, self.settings = store, settings
        self._is_server = is_server
        definitions, bundle = store.definitions(), store.models.load()
        chosen = settings.features
        for name in chosen.model_fields_set:
            for feature in np.atleast_1d(getattr(chosen, name)).tolist():
                definitions.resolve(feature)
        settings.bayes.check(definitions)
        self.posteriors = Shelf(store.workspace)
        self.memo = Memo("", 0, definitions, Vocabulary())
        with suppress(Unavailable):
            self._refresh_memo()
        self.catalogue = Catalogue(store.workspace.log)
        self.catalogue.follow(store.workspace.log.head())
        self._trending = Trending(store, self.catalogue, chosen.trending)
        self.trending = self._trending.chart
        self.lineup = Lineup(store, settings, self._admit(bundle), lambda model: self._admit(store.models.load(model)))
        self._warmed: tuple[Memo, set[str]] | None = None
        self._failing: set[str] = set()
        self._refreshing, self._stopped = threading.Lock(), threading.Event()
        if is_server:
            self.catalogue.ids.to_arrow()
            if "times_disliked" not in definitions.view_of:
                logger.warning("Disliked videos are not filtered: feature_repo/ does not declare times_disliked.")
            self.refresh()
        else:
            self.lineup.refresh()
            if self.lineup.error:
                raise NextwatchError(self.lineup.error)
            self._refresh_posteriors()
            self._refresh_features()
        self._thread = threading.Thread(target=self._keep_current, name="refresh", daemon=True)
        self._thread.start()

    def refresh(self) -> None:
        """A step that fails is tried again next time, and does not keep the others from running."""
        with self._refreshing:
            self._try("model", self.lineup.refresh)
            self._try("posterior", self._refresh_posteriors)
            self._try("catalogue", self._refresh_catalogue)
            self._try("trending videos", self._refresh_features)

    def close(self) -> None:
        self._stopped.set()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _keep_current(self) -> None:
        if self._is_server:
            pacing.put_in_background()
        while not self._stopped.wait(_REFRESH_SECONDS):
            self.refresh()

    def _try(self, what: str, step: Callable[[], None]) -> None:
        try:
            step()
            self._failing.discard(what)
        except Exception as error:
            if what not in self._failing:
                logger.warning("Could not refresh the %s: %s", what, error)
            self._failing.add(what)

    def _admit(self, bundle: Bundle) -> LoadedModel:
        """A model that is ready for requests, if it passes its trial."""
        definitions, memo = self.store.definitions(), self.memo
        model = LoadedModel(self.store, bundle, self.catalogue, definitions, self.settings.features)
        model.warm(memo if memo.definitions is definitions else Memo("", 0, definitions, Vocabulary()))
        if not model.gave_numbers:
            raise NextwatchError(f"The model {model.id} gives scores that are not numbers. Train again.")
        with suppress(Unavailable):
            self._place_newcomers(model)
        return model

    def _place_newcomers(self, model: LoadedModel) -> None:
        self.store.online.read(partial(model.inventory.newcomers.follow, model.live))

    def _refresh_memo(self) -> None:
        self.memo = self.store.online.read(lambda snapshot: snapshot.memo)

    def _refresh_posteriors(self) -> None:
        routes = (route for route in self.lineup.routes if route.settings.bayes.updates)
        self.posteriors.refresh((route.model.id, route.settings.bayes) for route in routes if route.model)

    def _refresh_catalogue(self) -> None:
        self.catalogue.follow(self.store.workspace.log.head())
        for model in self.lineup.models:
            model.inventory.follow()

    def _refresh_features(self) -> None:
        self._refresh_memo()
        self._trending.refresh()
        memo, models = self.memo, self.lineup.models
        for model in models:
            self._place_newcomers(model)
            if self._is_server and model.warmed_on is not memo:
                model.warm(memo)
        views = {view.name for model in models for view in model.live.video_plan.stored_views}
        if self._is_server and (memo, views) != self._warmed:
            for start in range(0, len(memo.vocabulary), _WARMING_CHUNK):
                if not self._stopped.is_set():
                    self.store.online.read(partial(_read_ahead, views, start))
            self._warmed = memo, views


def _read_ahead(views: set[str], start: int, snapshot: Snapshot) -> None:
    memo, at = snapshot.memo, np.asarray(request_time(snapshot)[REQUEST_TIME]).view(np.int64)
    owners = Texts(np.arange(start, min(start + _WARMING_CHUNK, snapshot.head.terms), dtype=np.int32), memo.vocabulary)
    for name in views & memo.folded.keys():
        snapshot.read(memo.views[name].view, [], [owners], at)
