"""What a serving process keeps in memory, and keeping that current in the background."""

import logging
import threading
from contextlib import suppress
from functools import partial

import numpy as np

from nextwatch.serving.background import Background
from nextwatch.serving.bayes.shelf import Shelf
from nextwatch.serving.lineup import Lineup
from nextwatch.serving.live import blank_memo
from nextwatch.serving.loaded import LoadedModel
from nextwatch.serving.retrieval.trending import Trending
from nextwatch.serving.settings import ServeSettings
from nextwatch.store import pacing
from nextwatch.store.catalogue import Catalogue
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.vocabulary import Texts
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
        settings.features.check(definitions)
        settings.bayes.check(definitions)
        self.posteriors = Shelf(store.workspace)
        self.memo = blank_memo(definitions)
        with suppress(Unavailable):
            self._refresh_memo()
        self.catalogue = Catalogue(store.workspace.log)
        self.catalogue.follow(store.workspace.log.head())
        self._trending = Trending(store, self.catalogue, settings.features.trending)
        self.trending = self._trending.chart
        self.lineup = Lineup(store, settings, self._admit(bundle), lambda model: self._admit(store.models.load(model)))
        self._warmed: tuple[Memo, set[str]] | None = None
        self._refreshing = threading.Lock()
        self._thread = Background("refresh", self._keep_current)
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
        self._thread.start()

    def refresh(self) -> None:
        """A step that fails is tried again next time, and does not keep the others from running."""
        steps = {
            "model": self.lineup.refresh,
            "posterior": self._refresh_posteriors,
            "catalogue": self._refresh_catalogue,
            "trending videos": self._refresh_features,
        }
        with self._refreshing:
            for what, step in steps.items():
                with self._thread.trying(f"refresh the {what}"):
                    step()

    def close(self) -> None:
        self._thread.stop()

    def _keep_current(self) -> None:
        if self._is_server:
            pacing.put_in_background()
        while self._thread.rest(_REFRESH_SECONDS):
            self.refresh()

    def _admit(self, bundle: Bundle) -> LoadedModel:
        """A model that is ready for requests, if it passes its trial."""
        definitions, memo = self.store.definitions(), self.memo
        if memo.definitions is not definitions:
            memo = blank_memo(definitions)
        model = LoadedModel(self.store, bundle, self.catalogue, definitions, self.settings.features)
        model.check(memo)
        model.warm(memo)
        with suppress(Unavailable):
            self._place_newcomers(model)
        return model

    def _place_newcomers(self, model: LoadedModel) -> None:
        self.store.online.read(partial(model.inventory.newcomers.follow, model.live))
        model.inventory.newcomers.regroup()

    def _refresh_memo(self) -> None:
        self.memo = self.store.online.read(lambda snapshot: snapshot.memo)

    def _refresh_posteriors(self) -> None:
        self.posteriors.refresh(
            (model.id, settings.bayes)
            for model, settings, *_ in self.lineup.routes
            if settings.bayes.updates and model and model.live.bundle.ranker
        )

    def _refresh_catalogue(self) -> None:
        self.catalogue.follow(self.store.workspace.log.head())
        for model in self.lineup.models:
            model.inventory.follow()

    def _refresh_features(self) -> None:
        self._refresh_memo()
        self._trending.refresh()
        for model in self.lineup.models:
            self._place_newcomers(model)
        if self._is_server:
            self._warm(self.memo, self.lineup.models)

    def _warm(self, memo: Memo, models: list[LoadedModel]) -> None:
        """Once for each memo, read the features of every video into it."""
        for model in models:
            model.warm(memo)
        views = {view.name for model in models for view in model.live.video_plan.stored_views}
        if (memo, views) != self._warmed:
            for start in range(0, len(memo.vocabulary), _WARMING_CHUNK):
                if self._thread.rest(0):
                    self.store.online.read(partial(_read_ahead, views, start))
            self._warmed = memo, views


def _read_ahead(views: set[str], start: int, snapshot: Snapshot) -> None:
    memo, at = snapshot.memo, np.asarray(request_time(snapshot)[REQUEST_TIME]).view(np.int64)
    owners = Texts(np.arange(start, min(start + _WARMING_CHUNK, snapshot.head.terms), dtype=np.int32), memo.vocabulary)
    for name in views & memo.folded.keys():
        snapshot.read(memo.views[name].view, [], [owners], at)
