"""A worker's recommender, which begins when a model first goes live."""

import logging
import threading
from time import monotonic

from nextwatch.serving.answers import Health
from nextwatch.serving.recommender import Recommender
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.workspace import Workspace

logger = logging.getLogger(__name__)

_MAX_REST_SECONDS = 30


class Loader:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._open: Recommender | None = None
        self._opening = threading.Lock()
        self._why_not = "The model is being loaded. Try again shortly."
        self._rest_until = 0.0

    def get(self) -> Recommender:
        """Raises Unavailable while there is none. The first call that finds a live model waits for it to load."""
        if self._open is None:
            with self._opening:
                if self._open is None and monotonic() >= self._rest_until:
                    self._try_to_open()
        if self._open is None:
            raise Unavailable(self._why_not)
        return self._open

    def health(self) -> Health:
        """It never waits."""
        return self._open.health() if self._open else Health(None, self._why_not, 0, {}, 0)

    def close(self) -> None:
        if self._open:
            self._open.close()

    def _try_to_open(self) -> None:
        began = monotonic()
        try:
            # The writer process does the learning.
            self._open = Recommender(self._workspace, degrade=True, learn=False)
            logger.info("Serving a model", extra={"fields": {"model": self._open.health().model}})
        except Exception as error:
            # A model that fails late in its loading must not keep the worker busy.
            self._rest_until = monotonic() + min(5 * (monotonic() - began), _MAX_REST_SECONDS)
            is_explained = isinstance(error, NextwatchError | OSError)
            why_not = str(error) if is_explained else "The live model could not be loaded. The server's log says why."
            if why_not != self._why_not:
                logger.warning("There is no model to serve", exc_info=error)
            self._why_not = why_not
