"""Which model and settings answer each user: the live ones, or those of the user's arm in the running experiment."""

import logging
import threading
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from nextwatch.serving.loaded import LoadedModel
from nextwatch.serving.settings import ServeSettings
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.experiments import design
from nextwatch.store.experiments.design import Arm, Experiment
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.definitions import Definitions

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 30


class Route(NamedTuple):
    # None where the caller's own recommender answers.
    model: LoadedModel | None
    settings: ServeSettings
    experiment: str | None = None
    arm: str | None = None


class _Running(NamedTuple):
    experiment: Experiment
    # By arm.
    routes: dict[str, Route]


class Lineup:
    """Requests read it from any thread. A model takes over only when it is ready, and an experiment only whole."""

    def __init__(
        self, store: FeatureStore, settings: ServeSettings, first: LoadedModel, load: Callable[[str], LoadedModel]
    ) -> None:
        # Why what is served is not what the registry asks for, if it is not.
        self.error: str | None = None
        self._store, self._settings, self._load = store, settings, load
        self._live: Route | None = Route(first, settings)
        self._running: _Running | None = None
        self._loaded = {first.id: first}
        self._refused: dict[str, tuple[float, str]] = {}
        self._swapping = threading.Lock()

    @property
    def live_id(self) -> str | None:
        return live.model.id if (live := self._live) and live.model else None

    @property
    def models(self) -> list[LoadedModel]:
        return list(self._loaded.values())

    @property
    def routes(self) -> list[Route]:
        live, running = self._live, self._running
        return [*([live] if live else []), *(running.routes.values() if running else ())]

    def route(self, user: str | None, has_own: bool) -> Route:
        """Where an arm is the caller's own recommender, only the calls that have one take part, in any arm."""
        if (running := self._running) and user is not None:
            experiment = running.experiment
            if (has_own or not experiment.has_own_arm) and (arm := experiment.arm_of(user)):
                return running.routes[arm.name]
        return self.live()

    def live(self) -> Route:
        """For a request that takes no part in an experiment."""
        if self._live is None:
            self.refresh()
        if (live := self._live) is None:
            raise Unavailable(self.error or "No model is live any more. Run `nextwatch models promote ID`.")
        return live

    def fitting(self, route: Route, definitions: Definitions) -> tuple[Route, LoadedModel]:
        """The route and its model, or what replaces them if the definitions have just changed under that model."""
        if route.model and route.model.is_broken_by(definitions):
            self.refresh()
            if (running := self._running) and route.arm and route.experiment == running.experiment.name:
                route = running.routes[route.arm]
            else:
                route = self.live()
        assert route.model
        return route, route.model

    def refresh(self) -> None:
        with self._swapping:
            # In this order, since a stop promotes its winner first.
            experiment, live = design.running(self._store.workspace.database), self._store.models.live_id()
            errors: list[str] = []
            if live is None:
                self._live = None
            elif live != self.live_id and (model := self._model(live, errors)):
                self._live = Route(model, self._settings)
                logger.info("Serving the model %s", live)
            self._take_up(experiment, errors)
            self.error = " ".join(errors) or None

            kept = {route.model.id for route in self.routes if route.model}
            kept.update(experiment.models if experiment else ())
            self._loaded = {name: model for name, model in self._loaded.items() if name in kept}

    def _take_up(self, experiment: Experiment | None, errors: list[str]) -> None:
        """An arm whose new model is refused keeps its last. If it has none, nobody is served by any arm."""
        before = self._running
        if experiment is None:
            self._running = None
        elif before is None or before.experiment != experiment or self.error:
            last = before.routes if before and before.experiment.name == experiment.name else {}
            found = {a.name: self._arm_route(experiment, a, errors) or last.get(a.name) for a in experiment.arms}
            routes = {name: route for name, route in found.items() if route}
            self._running = _Running(experiment, routes) if len(routes) == len(found) else None
            if not errors:
                logger.info("Serving the experiment %s, with %s", experiment.name, ", ".join(experiment.models))

    def _arm_route(self, experiment: Experiment, arm: Arm, errors: list[str]) -> Route | None:
        try:
            settings = self._settings.for_arm(arm.settings)
        except NextwatchError as error:
            errors.append(f"The arm {arm.name} cannot be served: {error}")
            return None
        model = None if arm.is_own else self._model(arm.model, errors)
        return Route(model, settings, experiment.name, arm.name) if model or arm.is_own else None

    def _model(self, model_id: str, errors: list[str]) -> LoadedModel | None:
        if model_id in self._loaded:
            return self._loaded[model_id]
        retry_at, why = self._refused.get(model_id, (0, ""))
        if monotonic() >= retry_at:
            try:
                self._loaded = self._loaded | {model_id: self._load(model_id)}
                return self._loaded[model_id]
            except Unavailable:
                raise
            except Exception as error:
                why = f"{model_id} cannot be served: {error}"
                self._refused[model_id] = monotonic() + _RETRY_SECONDS, why
                logger.error("%s", why)
        errors.append(why)
        return None
