"""The calls that programs make: the home feed, related videos, and ranking given ones."""

import uuid
import weakref
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from nextwatch.serving import cursor as cursors
from nextwatch.serving import scorer
from nextwatch.serving.answers import Health, Recommendation
from nextwatch.serving.attempt import Attempt
from nextwatch.serving.bayes.learning import Learning
from nextwatch.serving.deadline import Deadline
from nextwatch.serving.entering import Entering
from nextwatch.serving.feature_log.writer import FeatureLog
from nextwatch.serving.request import Request
from nextwatch.serving.settings import MAX_CANDIDATES, MAX_K, ServeSettings
from nextwatch.serving.state import ServingState
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.spelling import as_id, spelled
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.workspace import Workspace

Filters = Mapping[str, Any]


class Recommender:
    """The live model, or each user's arm of the running experiment, on the online features. Threads can share one.

    Close it, or use it in a `with` block, so that its last requests reach the feature log.
    """

    def __init__(
        self,
        workspace: Workspace | str | Path,
        settings: Mapping[str, Any] | None = None,
        *,
        degrade: bool = False,
        learn: bool = True,
        preview: bool = False,
    ) -> None:
        """`settings` are laid over the workspace's `[serve]` section.

        degrade: Behave as a server does. Answer within the deadline without whatever fails or is slow, and
            never wait for the feature log. Otherwise a call waits for every part, and fails if one does.
        learn: Where `bayes.updates` is on, update the posterior in a thread, unless another process is doing so.
        preview: Nobody is shown the answers. They are the live model's and are audited, but no user enters an
            experiment by them, and training does not take them for served pages.
        """
        workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        self.settings = options = ServeSettings.of(workspace, settings)
        self._state = ServingState(FeatureStore(workspace), options, is_server=degrade)
        self._log = FeatureLog(workspace, options.log_days, waits=not degrade)
        self._deadline = Deadline() if degrade else None
        self._entering, self._is_preview = Entering(workspace), preview
        self._learning = Learning(workspace, options)
        if learn:
            self._learning.start()
        self.close = weakref.finalize(
            self, _close, self._log, self._entering, self._learning, self._state, self._deadline
        )

    def recommend(
        self,
        /,
        user_id: str | int,
        k: int = 10,
        *,
        explain: bool = False,
        filters: Filters | None = None,
        cursor: str | None = None,
        language: str | None = None,
        has_own: bool = False,
        **context: Any,
    ) -> Recommendation:
        """The best `k` videos that the user may be shown; fewer only if there are no more.

        filters: Conditions on the videos' columns, as in `{"language": "en", "duration_seconds": {"lt": 600}}`.
        cursor: From the answer before, for the next page.
        language: Of the trending and fresh videos, in place of the profile's.
        has_own: The caller will serve the user from its own recommender if the answer has `use_own`.
        """
        language = None if language is None else spelled("language", str(language))
        user, page = as_id("user_id", user_id), _page(k, filters, cursor)
        return self._answer(Request(user, k, explain, context, language=language, **page), has_own)

    def related(
        self,
        /,
        video_id: str | int,
        k: int = 10,
        *,
        user_id: str | int | None = None,
        explain: bool = False,
        filters: Filters | None = None,
        cursor: str | None = None,
        has_own: bool = False,
        **context: Any,
    ) -> Recommendation:
        """Videos like this one: the most alike first or, for a user, the best of those by the ranker."""
        user = None if user_id is None else as_id("user_id", user_id)
        seed, page = as_id("video_id", video_id), _page(k, filters, cursor)
        return self._answer(Request(user, k, explain, context, seed=seed, **page), has_own)

    def rank(
        self,
        /,
        user_id: str | int,
        video_ids: Sequence[str | int],
        *,
        explain: bool = False,
        has_own: bool = False,
        **context: Any,
    ) -> Recommendation:
        """Every given video once, best first."""
        if len(video_ids) > MAX_CANDIDATES:
            raise NextwatchError(f"A request can rank at most {MAX_CANDIDATES:,} videos. Use `score` for more.")
        videos = Texts.of(list(dict.fromkeys(as_id("video_id", video) for video in video_ids)))
        user = as_id("user_id", user_id)
        return self._answer(Request(user, len(videos), explain, context, given=videos), has_own)

    def look(self, user_id: str, k: int, context: Mapping[str, Any]) -> scorer.Answer:
        """What `recommend` would explain now, and every candidate's features. Nothing is logged or counted.

        If the user's arm is the caller's own recommender, the live model answers under that arm's name.
        """
        lineup = self._state.lineup
        if (route := lineup.route(user_id, has_own=True)).model is None:
            route = route._replace(model=lineup.live().model)
        return scorer.answer(self._state, Request(user_id, k, True, context), route, Attempt())

    def refresh(self) -> None:
        """Take up the live model, the experiment and the trending videos now, and store who has entered.

        It all happens by itself too, within about a second.
        """
        self._state.refresh()
        self._entering.write()

    def learn(self) -> None:
        """Bring the posteriors level with the log now, and serve from them. It is `refresh` if updates are off."""
        self._must_be_open()
        self._log.flush()
        self._learning.catch_up()
        self.refresh()

    def health(self) -> Health:
        log, lineup = self._log, self._state.lineup
        learned_at = self._state.posteriors.stalest()
        return Health(lineup.live_id, lineup.error, log.written, dict(log.dropped), log.buffered, learned_at)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _must_be_open(self) -> None:
        if not self.close.alive:
            raise RuntimeError("The recommender is closed.")

    def _answer(self, request: Request, has_own: bool) -> Recommendation:
        self._must_be_open()
        lineup = self._state.lineup
        route = lineup.live() if self._is_preview else lineup.route(request.user, has_own)
        if route.experiment and route.arm and request.user:
            # Before any scoring, so that an arm which fails or is slow counts the same users as one which is not.
            self._entering.note(route.experiment, request.user, route.arm)
        if route.model is None:
            return Recommendation(uuid.uuid4().hex, None, [], route.arm, experiment=route.experiment)
        work = partial(scorer.answer, self._state, request, route)
        seconds = route.settings.deadline_ms / 1000 * max(request.k / MAX_K, 1)
        answer, logged = self._deadline.run(work, seconds) if self._deadline else work(Attempt())
        self._log.add(logged._replace(is_preview=True) if self._is_preview else logged)
        return answer


def _page(k: int, filters: Filters | None, cursor: str | None) -> dict[str, Any]:
    if not 1 <= k <= MAX_K:
        raise NextwatchError(f"k is {k}, and must be from 1 to {MAX_K:,}.")
    return {"seen": cursors.parse(cursor), "filters": filters}


def _close(
    log: FeatureLog, entering: Entering, learning: Learning, state: ServingState, deadline: Deadline | None
) -> None:
    log.close()
    entering.close()
    learning.close()
    state.close()
    if deadline:
        deadline.close()
