"""Where candidates come from, for each kind of request."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nextwatch.serving.arrays import Vectors
from nextwatch.serving.attempt import Attempt
from nextwatch.serving.retrieval.candidates import Source
from nextwatch.serving.retrieval.charts import Chart
from nextwatch.serving.retrieval.inventory import Inventory
from nextwatch.serving.settings import Quotas
from nextwatch.store.catalogue import Mask, Rows
from nextwatch.store.features.vocabulary import Texts

_RECENT_WATCHES = 3


@dataclass(frozen=True)
class Sources:
    """Each method gives the sources in the order in which they make up for one another."""

    inventory: Inventory
    trending: Chart
    attempt: Attempt
    allowed: Mask | None
    user: Vectors
    # Its code in the catalogue.
    language: int | None

    def home(self, history: Texts, quotas: Quotas, count: int) -> list[Source]:
        """Trending and fresh videos are half from the user's language and half from all."""
        share = count / (quotas.model + quotas.similar + quotas.trending + quotas.fresh)
        similar, trending, fresh = (int(share * weight) for weight in (quotas.similar, quotas.trending, quotas.fresh))
        recent = self.inventory.directions(history[-_RECENT_WATCHES:]).sum(axis=0)
        others = {"similar": quotas.similar, "trending": quotas.trending, "fresh": quotas.fresh}
        sources = [
            self._similar(recent, similar),
            *self._charted("trending", self.trending, trending // 2, trending - trending // 2),
            *self._charted("fresh", self.inventory.fresh, fresh // 2, fresh - fresh // 2),
        ]
        return [self._model(count - similar - trending - fresh), *(s for s in sources if others[s.name])]

    def for_stranger(self, count: int) -> list[Source]:
        return [
            *self._charted("trending", self.trending, count, 0),
            self._model(0),
            *self._charted("fresh", self.inventory.fresh, 0, 0),
        ]

    def related(self, direction: Vectors, count: int) -> list[Source]:
        return [self._similar(direction, count), *self.for_stranger(0)]

    def _model(self, quota: int) -> Source:
        return self._source("model", quota, partial(self.inventory.nearest, self.user, allowed=self.allowed))

    def _similar(self, direction: Vectors, quota: int) -> Source:
        return self._source("similar", quota, partial(self.inventory.similar, direction, allowed=self.allowed))

    def _charted(self, name: str, chart: Chart, own: int, overall: int) -> list[Source]:
        quotas = {None: own + overall} if self.language is None else {self.language: own, None: overall}
        return [
            self._source(name, quota, partial(chart.top, language=language, allowed=self.allowed))
            for language, quota in quotas.items()
        ]

    def _source(self, name: str, quota: int, find: Callable[[int], Rows]) -> Source:
        return Source(name, quota, lambda n: find(n) if self.attempt.begin(name, name) else np.empty(0, np.int32))
