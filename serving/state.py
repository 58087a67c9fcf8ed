"""What a serving process keeps in memory, and keeping that current in the background."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic

import numpy as np

from nextwatch.serving.inventory import Inventory
from nextwatch.serving.live import LiveModel
from nextwatch.serving.settings import ServeSettings
from nextwatch.serving.trending import Trending
from nextwatch.store import pacing
from nextwatch.store.catalogue import Catalogue
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features.columns import REQUEST_TIME
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.online.memo import Memo
from nextwatch.store.online.snapshot import Snapshot

logger = logging.getLogger(__name__)

_REFRESH_SECONDS = 0.5
_RETRY_MODEL_SECONDS = 30
_WARMING_CHUNK = 2000


class ServingState:
    """Requests read it from any thread. The model and its inventory are replaced together, and only when ready."""

    def __init__(self, store: FeatureStore, settings: ServeSettings, *, is_server: bool) -> None:
        """A server reads every video's features now instead of during requests, and starts with no online store."""
        self.store, self.settings = store, settings
        self.model_error: str | None = None
        self._is_server = is_server
        definitions, bundle = store.definitions(), store.models.load()
        chosen = settings.features
        for name in chosen.model_fields_set:
            for feature in np.atleast_1d(getattr(chosen, name)).tolist():
                definitions.resolve(feature)
        self.memo = Memo("", 0, definitions, Vocabulary())
        self.catalogue = Catalogue(store.workspace.log)
        self.catalogue.follow(store.workspace.log.head())
        self._trending = Trending(store, self.catalogue, chosen.trending)
        self.trending = self._trending.chart
        self._current: tuple[LiveModel, Inventory] | None = self._ready(Inventory(bundle, self.catalogue), definitions)
        self._refused: tuple[str | None, float] = None, 0
        self._warmed: tuple[Memo, set[str]] | None = None
        self._failing: set[str] = set()
        self._refreshing, self._swapping, self._stopped = threading.Lock(), threading.Lock(), threading.Event()
        if is_server:
            self.catalogue.ids.to_arrow()
            if "times_disliked" not in definitions.view_of:
                logger.warning("Disliked videos are not filtered: feature_repo/ does not declare times_disliked.")
            self.refresh()
        else:
            self._refresh_features()
        self._thread = threading.Thread(target=self._keep_current, name="refresh", daemon=True)
        self._thread.start()

    @property
    def model(self) -> str | None:
        return current[0].bundle.manifest.id if (current := self._current) else None

    def current(self, definitions: Definitions) -> tuple[LiveModel, Inventory]:
        current = self._current
        if current and current[0].definitions.version == definitions.version:
            return current
        if current is None or current[0].bundle.manifest.broken_by(definitions):
            self._refresh_model()
        with self._swapping:
            if self._current is None:
                raise Unavailable(self.model_error or "No model is live any more. Run `nextwatch models promote ID`.")
            self._current = self._plan(self._current[1], definitions), self._current[1]
            return self._current

    def refresh(self) -> None:
        """A step that fails is tried again next time, and does not keep the others from running."""
        with self._refreshing:
            self._try("model", self._refresh_model)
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

    def _refresh_model(self) -> None:
        with self._swapping:
            wanted = self.store.models.live_id()
            if wanted is None or wanted == self.model:
                self._current, self.model_error = self._current if wanted else None, None
            elif wanted != self._refused[0] or monotonic() > self._refused[1] + _RETRY_MODEL_SECONDS:
                try:
                    inventory = Inventory(self.store.models.load(wanted), self.catalogue)
                    self._current, self.model_error = self._ready(inventory, self.store.definitions()), None
                    logger.info("Serving the model %s", wanted)
                except Unavailable:
                    raise
                except Exception as error:
                    self._refused, self.model_error = (wanted, monotonic()), f"{wanted} cannot be served: {error}"
                    logger.error("%s", self.model_error)

    def _plan(self, inventory: Inventory, definitions: Definitions) -> LiveModel:
        features = self.settings.features
        return LiveModel(self.store, inventory.bundle, definitions, [features.history, features.language])

    def _ready(self, inventory: Inventory, definitions: Definitions) -> tuple[LiveModel, Inventory]:
        """Run the model once. That starts its runtimes, fills the tables between vocabularies, and tests it."""
        live = self._plan(inventory, definitions)
        memo = self.memo if self.memo.definitions is definitions else Memo("", 0, definitions, Vocabulary())
        videos = self.catalogue.texts(np.arange(min(self.catalogue.size, 100), dtype=np.int32))
        rows = live.any_context() | request_time(None) | {"user_id": Texts.of([None])}
        features = live.user_plan.run(rows, memo, live.bundle.fit)
        user = live.bundle.retriever.user_vectors(features, 1)
        features |= live.video_plan.run(rows | {"video_id": videos}, memo, live.bundle.fit)
        if not (np.isfinite(user).all() and np.isfinite(live.scores(features, user, videos)).all()):
            raise NextwatchError(f"The model {live.bundle.manifest.id} gives scores that are not numbers. Train again.")
        inventory.directions(Texts(np.zeros(0, np.int32), memo.vocabulary))
        inventory.nearest(user[0], 1, None)
        with suppress(Unavailable):
            self.store.online.read(partial(inventory.newcomers.follow, live))
        return live, inventory

    def _refresh_catalogue(self) -> None:
        self.catalogue.follow(self.store.workspace.log.head())
        if current := self._current:
            current[1].follow()

    def _refresh_features(self) -> None:
        online = self.store.online
        self.memo = memo = online.read(lambda snapshot: snapshot.memo)
        self._trending.refresh()
        if current := self._current:
            live, inventory = current
            online.read(partial(inventory.newcomers.follow, live))
            if self._is_server and (wanted := (memo, {v.name for v in live.video_plan.stored_views})) != self._warmed:
                for start in range(0, len(memo.vocabulary), _WARMING_CHUNK):
                    if not self._stopped.is_set():
                        online.read(partial(_warm, wanted[1], start))
                self._ready(inventory, memo.definitions)
                self._warmed = wanted


def _warm(views: set[str], start: int, snapshot: Snapshot) -> None:
    memo, at = snapshot.memo, np.asarray(request_time(snapshot)[REQUEST_TIME]).view(np.int64)
    owners = Texts(np.arange(start, min(start + _WARMING_CHUNK, snapshot.head.terms), dtype=np.int32), memo.vocabulary)
    for name in views & memo.folded.keys():
        snapshot.read(memo.views[name].view, [], [owners], at)
