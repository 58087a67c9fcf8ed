"""A bundle made ready to serve, and what a request may tell it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.spelling import respelled
from nextwatch.store.features.vocabulary import Texts, Vocabulary
from nextwatch.store.models.bundle import Bundle
from nextwatch.store.models.heads import Prediction
from nextwatch.store.models.inputs import CANDIDATE, RETRIEVAL_SCORE
from nextwatch.store.online.memo import Memo

_LOWEST = -1000
_CONTEXTS_KEPT, _CONTEXT_CHARACTERS = 64, 200


def blank_memo(definitions: Definitions) -> Memo:
    """It gives every feature the value that it has before any event."""
    return Memo("", 0, definitions, Vocabulary())


class LiveModel:
    """A bundle's plans under one version of the definitions."""

    def __init__(self, store: FeatureStore, bundle: Bundle, definitions: Definitions, also: Sequence[str] = ()) -> None:
        """`also` are features of the user to look up beside the model's, if they are declared."""
        if broken := bundle.manifest.broken_by(definitions):
            raise NextwatchError(
                f"The model {bundle.manifest.id} reads {', '.join(broken)}, which have changed since it was "
                "trained. Train again."
            )
        self.bundle = bundle
        self.definitions = definitions
        self._contexts: dict[str, Columns] = {}
        self.plan = store.plan(definitions, bundle.manifest.features)
        by_user = [feature for feature in self.plan.features if feature not in self.plan.by_video]
        self.user_plan = store.plan(definitions, [*by_user, *(name for name in also if name in definitions.view_of)])
        content = bundle.manifest.content
        self.content_plan = store.plan(definitions, content.inputs.features if content else [])
        self.filter_plan = store.plan(definitions, definitions.service("filters"))
        # With the filters' features, so that the audit covers those too.
        by_video = [feature for feature in self.plan.features if feature in self.plan.by_video]
        self.video_plan = store.plan(definitions, [*by_video, *self.filter_plan.features])
        # The filters' views are read once for both purposes.
        views, view_of = self.filter_plan.stored_views, definitions.view_of
        beside = [name for name in self.video_plan.stored_features if any(view_of[name] is view for view in views)]
        self.screening_plan = store.plan(definitions, [*self.filter_plan.features, *beside])

    def context(self, given: Mapping[str, Any]) -> Columns:
        """From a list of values for each column. What is left out is what training usually had, or missing."""
        usual = self.bundle.manifest.usual_context
        return {
            name: respelled(name, columns.from_values(name, given.get(name, [usual.get(name)]), dtype))
            for name, dtype in self.definitions.request_columns.items()
            if name in given or columns.can_be_missing(dtype)
        }

    def request_context(self, given: Mapping[str, Any]) -> Columns:
        """As `context`, from one value for each column."""
        if unknown := given.keys() - self.definitions.request_columns.keys():
            known = ", ".join(self.definitions.request_columns) or "none"
            raise NextwatchError(f"{min(unknown)} is not request context. feature_repo/ declares: {known}.")
        # Most requests have one of a few contexts. Sharing them also shares what their texts translate to.
        if (context := self._contexts.get(key := repr(given))) is None:
            context = self.context({name: [value] for name, value in given.items() if value is not None})
            if len(self._contexts) < _CONTEXTS_KEPT and len(key) < _CONTEXT_CHARACTERS:
                self._contexts[key] = context
        return context

    def any_request(self) -> Columns:
        """One of no user that the plans accept, to try the model on."""
        declared = self.definitions.request_columns.items()
        context = self.context({name: [0] for name, dtype in declared if not columns.can_be_missing(dtype)})
        return context | request_time(None) | {"user_id": Texts.of([None])}

    def predict(
        self, features: Columns, users: NDArray[np.float32], videos: Texts, *, ranked: bool = True, hidden: bool = False
    ) -> Prediction:
        """The ranker's. With no ranker it is the retriever's score, lowest for a video it lacks."""
        retriever, ranker = self.bundle.retriever, self.bundle.ranker
        retrieval = retriever.scores(users, videos, features)
        if ranker is None or not ranked:
            scores = np.nan_to_num(retrieval, nan=_LOWEST).astype(np.float64)
            return Prediction(scores, scores, {})
        return ranker.predict(features | {CANDIDATE: videos, RETRIEVAL_SCORE: retrieval}, len(videos), hidden=hidden)
