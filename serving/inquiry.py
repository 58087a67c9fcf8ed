"""What every stage of an attempt works from: the request, one model, one snapshot, and what that says of the user."""

from functools import cached_property

import numpy as np

from nextwatch.serving.arrays import Vectors
from nextwatch.serving.attempt import Attempt
from nextwatch.serving.funnel import Funnel
from nextwatch.serving.lineup import Route
from nextwatch.serving.request import Request
from nextwatch.serving.state import ServingState
from nextwatch.store.feature_store import request_time
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.online.snapshot import Snapshot


class Inquiry:
    """With no snapshot, features are what the process remembers."""

    def __init__(
        self, state: ServingState, request: Request, route: Route, attempt: Attempt, snapshot: Snapshot | None
    ) -> None:
        self.state, self.request, self.attempt, self.snapshot = state, request, attempt, snapshot
        attempt.snapshot = snapshot
        attempt.begin("user_features")
        self._reader = snapshot or state.memo
        self.route, model = state.lineup.fitting(route, self._reader.definitions)
        self.live, self.inventory = model.under(self._reader.definitions), model.inventory
        self.settings, self.catalogue = self.route.settings, state.catalogue
        self.funnel = Funnel(state.catalogue) if request.explain else None

        time, context = request_time(snapshot), dict(request.context)
        self.now = int(np.asarray(time[REQUEST_TIME]).view(np.int64)[0])
        if "language" in self.live.definitions.request_columns:
            context.setdefault("language", request.language)
        self.rows = self.live.request_context(context) | time | {"user_id": Texts.of([request.user])}
        self.user_features = self.look_up(self.live.user_plan)

    def look_up(self, plan: Plan, videos: Texts | None = None, known: Columns | None = None) -> Columns:
        """known: Stored features that have been read for these videos already."""
        rows = self.rows if videos is None else self.rows | {"video_id": videos}
        return plan.run(rows, self._reader, self.live.bundle.fit, known)

    @cached_property
    def seed(self) -> Texts:
        return Texts.of([self.request.seed])

    @cached_property
    def seed_direction(self) -> Vectors:
        return self.inventory.directions(self.seed)[0]

    @cached_property
    def history(self) -> Texts:
        """The user's last watches, oldest first."""
        watched = self.user_features.get(self.settings.features.history)
        return watched[watched.codes >= 0] if isinstance(watched, Texts) else Texts.of([])

    @cached_property
    def is_stranger(self) -> bool:
        """Whether the user's lists, such as of watches and searches, are all empty."""
        lists = [column for column in self.user_features.values() if isinstance(column, Texts) and column.ndim == 2]
        return bool(lists) and all(columns.is_missing(column).all() for column in lists)

    @cached_property
    def language(self) -> int | None:
        """The catalogue's code for the request's, else the given video's, the profile's, or the last watch's."""
        request, languages = self.request, self.catalogue.values("language")
        assert languages.texts is not None
        name, profile = request.language, self.user_features.get(self.settings.features.language)
        if not name and not request.seed and isinstance(profile, Texts):
            name = profile.decode()[0]
        if name:
            codes = languages.texts.encode([name, name.partition("-")[0]])
        else:
            video = self.seed if request.seed else self.history[-1:]
            codes = languages.array[video.codes_in(self.catalogue.ids)]
        return next((code for code in codes.tolist() if code >= 0), None)
