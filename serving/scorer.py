"""One attempt at an answer: gather candidates, look up their features, rank them, and choose a page."""

import uuid
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nextwatch.serving import cursor, selection
from nextwatch.serving.answers import Item, Recommendation, Stage
from nextwatch.serving.bayes import exploring
from nextwatch.serving.bayes.posterior import Belief, lifted
from nextwatch.serving.bayes.regressors import Regressors
from nextwatch.serving.deadline import CATALOGUE, EVENT_LOG, ONLINE_STORE, RANKER, Attempt, TooFewError
from nextwatch.serving.feature_log.layout import LoggedRequest
from nextwatch.serving.lineup import Route
from nextwatch.serving.request import Request
from nextwatch.serving.retrieval import conditions
from nextwatch.serving.retrieval.candidates import Candidates, gather
from nextwatch.serving.retrieval.inventory import Vectors
from nextwatch.serving.retrieval.sources import Sources
from nextwatch.serving.selection import Places
from nextwatch.serving.state import ServingState
from nextwatch.store.catalogue import Mask, Rows
from nextwatch.store.errors import Unavailable
from nextwatch.store.feature_store import request_time
from nextwatch.store.features import columns
from nextwatch.store.features.columns import REQUEST_TIME, Columns
from nextwatch.store.features.filters import reasons_to_drop
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models.heads import Prediction
from nextwatch.store.models.stages import best
from nextwatch.store.online.snapshot import Snapshot

_EXAMPLES = 10

Answer = tuple[Recommendation, LoggedRequest]


def answer(state: ServingState, request: Request, route: Route, attempt: Attempt) -> Answer:
    """By the route's model, which it must have."""
    if attempt.begin("snapshot", ONLINE_STORE):
        return state.store.online.read(lambda snapshot: _Scorer(state, request, route, attempt, snapshot).run())
    return _Scorer(state, request, route, attempt, None).run()


class _Scorer:
    """With no snapshot, features are what the process remembers."""

    def __init__(
        self, state: ServingState, request: Request, route: Route, attempt: Attempt, snapshot: Snapshot | None
    ) -> None:
        self._state, self._request, self._attempt, self._snapshot = state, request, attempt, snapshot
        attempt.snapshot = snapshot
        attempt.begin("user_features")
        self._reader = snapshot or state.memo
        self._route, model = state.lineup.fitting(route, self._reader.definitions)
        self._live, self._inventory = model.under(self._reader.definitions), model.inventory
        self._settings, self._catalogue = self._route.settings, state.catalogue
        time = request_time(snapshot)
        self._now = int(np.asarray(time[REQUEST_TIME]).view(np.int64)[0])
        context = dict(request.context)
        if "language" in self._live.definitions.request_columns:
            context.setdefault("language", request.language)
        self._rows = self._live.request_context(context) | time | {"user_id": Texts.of([request.user])}
        self._features = self._look_up(self._live.user_plan)
        self._funnel: list[Stage] = []
        # The rows, in order, that the filters last saw, and what was read for them.
        self._screened: tuple[Rows, Columns] = np.empty(0, np.int32), {}

    def run(self) -> Answer:
        request, attempt, live = self._request, self._attempt, self._live
        user = np.full((1, live.bundle.retriever.width), np.nan, np.float32)
        if attempt.begin("user_vector", "model"):
            user = live.bundle.retriever.user_vectors(self._features, 1)
        if request.given is None:
            candidates = self._candidates(user[0])
            videos, sources = self._catalogue.texts(candidates.rows), candidates.sources
        else:
            videos, sources = request.given, {"request": np.ones(request.k, bool)}

        attempt.begin("features")
        screened, known = self._screened
        known = columns.take(known, screened.searchsorted(videos.codes)) if len(screened) > 1 else {}
        features = self._features | self._look_up(live.video_plan, videos, known)
        ranked = live.bundle.ranker is not None and attempt.begin("ranker", RANKER)
        bayes, version, belief = self._settings.bayes, None, None
        own = predicted = live.predict(features, user, videos, ranked=ranked, hidden=bayes.updates and bayes.hidden > 0)
        if ranked and bayes.is_on:
            attempt.begin("posterior")
            posterior = self._state.posteriors.get(live.bundle.manifest.id, bayes)
            belief = Belief(posterior, Regressors.of(own, features, videos, bayes.spreads(live.plan)))
            version, predicted = posterior.version, lifted(own, belief.lifts)

        attempt.begin("selection")
        scores, merit = predicted.score, predicted.merit if ranked else predicted.score
        if request.seed and not request.user and self._seed_direction.any():
            scores = merit = (self._inventory.directions(videos) @ self._seed_direction).astype(np.float64)
        returned = best(scores, request.k) if request.given is not None else self._select(merit, videos.codes)
        explored: list[int] = []
        if belief and bayes.explore and self._ranker_chooses:
            returned, slots = self._explore(returned, own, belief, videos.codes)
            explored = (slots + 1).tolist()
            sources = sources | {"explore": np.bincount(returned[slots], minlength=len(videos)) > 0}

        degraded, shown = tuple(attempt.degraded), videos[returned]
        position = self._snapshot.head.position if self._snapshot else 0
        experiment, arm = self._route.experiment, self._route.arm
        logged = LoggedRequest(
            uuid.uuid4().hex,
            live,
            position,
            self._rows,
            videos,
            features,
            returned,
            scores,
            degraded,
            experiment,
            arm,
            version,
            explored,
        )
        seconds = predicted.expected if ranked and live.bundle.manifest.predicts_seconds else None
        items = _items(logged, seconds, sources, request.explain)
        more = cursor.after(request.seen, shown) if request.given is None and len(shown) == request.k else None
        attempt.begin("end")
        funnel = self._funnel if request.explain else None
        model = live.bundle.manifest.id
        return Recommendation(logged.id, model, items, arm, more, degraded, funnel, attempt.seconds, experiment), logged

    def _look_up(self, plan: Plan, videos: Texts | None = None, known: Columns | None = None) -> Columns:
        rows = self._rows if videos is None else self._rows | {"video_id": videos}
        return plan.run(rows, self._reader, self._live.bundle.fit, known)

    def _candidates(self, user: Vectors) -> Candidates:
        request, settings, catalogue = self._request, self._settings, self._catalogue
        self._follow_catalogue()
        self._attempt.begin("conditions")
        allowed = conditions.meeting(request.filters, catalogue) if request.filters else None
        sources = Sources(self._inventory, self._state.trending, self._attempt, allowed, user, self._language)
        if request.seed:
            count = max(settings.related_candidates, request.k + request.k // 2)
            offering = sources.related(self._seed_direction, count)
        elif self._is_stranger:
            count, offering = request.k, sources.for_stranger(2 * request.k)
        else:
            count = max(settings.candidates, request.k)
            offering = sources.home(self._history, settings.quotas, count)
        existing = catalogue.size if allowed is None else int(np.count_nonzero(allowed))
        while True:
            candidates = gather(offering, count, existing, self._passes)
            # A few candidates may be from too few channels to fill a page under the cap.
            is_all = not count <= len(candidates.rows) < settings.candidates
            if is_all or selection.room(self._channels(candidates.rows), settings.selection) >= request.k:
                break
            count = min(2 * len(candidates.rows), settings.candidates)
        if len(candidates.rows) < request.k and self._attempt.slow.intersection(self._attempt.degraded):
            raise TooFewError
        if self._attempt.degraded and not len(candidates.rows):
            raise Unavailable(f"Nothing is left to recommend from without {', '.join(self._attempt.degraded)}.")
        self._note("quotas", len(candidates.rows), candidates.spare)
        if request.explain and allowed is not None:
            self._funnel.insert(0, self._stage("filters", existing, np.flatnonzero(~allowed[:-1])))
        return candidates

    def _follow_catalogue(self) -> None:
        if self._attempt.begin("catalogue", CATALOGUE):
            log = self._state.store.workspace.log
            self._catalogue.follow(self._snapshot.head.catalogue if self._snapshot else log.head())
            self._inventory.follow()
            if self._snapshot:
                self._inventory.newcomers.follow(self._live, self._snapshot)

    def _passes(self, rows: Rows) -> Mask:
        self._attempt.begin("filters")
        videos = self._catalogue.texts(rows)
        if self._snapshot:
            self._screened = rows, self._look_up(self._live.screening_plan, videos)
            features = {name: self._screened[1][name] for name in self._live.filter_plan.features}
        else:
            features = self._from_log(rows)
        reasons = reasons_to_drop(features) | {"unpublished": self._inventory.is_scheduled(rows, self._now)}
        if len(self._request.seen):
            reasons["earlier_pages"] = np.isin(cursor.hashes(videos), self._request.seen)
        if self._request.seed:
            reasons["itself"] = rows == self._seed.codes_in(videos.vocabulary)
        passed, self._funnel = np.ones(len(rows), bool), []
        self._note("sources", len(rows), rows[:0])
        for reason, holds in reasons.items():
            if self._request.explain:
                self._note(reason, int(np.sum(passed & ~holds)), rows[passed & holds])
            passed &= ~holds
        return passed

    def _select(self, merit: NDArray[np.float64], rows: Rows) -> NDArray[np.intp]:
        k, settings = self._request.k, self._settings.selection
        # For a stranger the chart chooses the page, and the ranker only orders it.
        by_chart = self._is_stranger and not self._request.seed
        worth = -np.log1p(np.arange(len(rows))) if by_chart else merit
        order = selection.preference(worth, rows, k, self._history, self._now, self._inventory, settings)
        places = selection.capped(self._channels(rows[order]), k, settings.max_per_channel)
        if self._request.explain:
            reached = int(places.max(initial=-1)) + 1
            self._note("channel_cap", len(rows) - reached + len(places), rows[np.delete(order[:reached], places)])
            self._note("ranking", len(places), rows[order[reached:]])
        page = order[places]
        return page[best(merit[page], k)] if by_chart else page

    def _explore(self, page: Places, own: Prediction, belief: Belief, rows: Rows) -> tuple[Places, Places]:
        """The page with some slots filled by a draw from the posterior, and those slots."""
        settings, rng = self._settings.selection, exploring.RANDOM
        if not len(slots := exploring.slots(len(page), self._settings.bayes.explore, rng)):
            return page, slots
        merit = lifted(own, belief.draw(rng)).merit
        drawn = selection.preference(merit, rows, len(page), self._history, self._now, self._inventory, settings)
        return exploring.page(page, drawn, slots, self._channels(rows), settings.max_per_channel), slots

    @property
    def _ranker_chooses(self) -> bool:
        """Which videos are returned, and not only in what order."""
        request = self._request
        return request.given is None and bool(request.user if request.seed else not self._is_stranger)

    def _channels(self, rows: Rows) -> NDArray[np.int32]:
        return self._catalogue.values("channel_id").array[rows]

    def _from_log(self, rows: Rows) -> Columns:
        """The features of the service `filters`, with no online store: by the offline join, or from the catalogue."""
        store, live, features = self._state.store, self._live, Columns()
        names = [name for name in live.filter_plan.features if name != "available"]
        if len(names) < len(live.filter_plan.features):
            features["available"] = self._catalogue.values("available", "float64").array[rows]
        if len(rows) and self._request.user and self._attempt.begin("filters", EVENT_LOG):
            pairs = self._rows | {"video_id": Texts.of(self._catalogue.ids.decode(rows).tolist())}
            features |= store.join(store.plan(live.definitions, names), pairs, live.bundle.fit)
        return features

    @cached_property
    def _seed(self) -> Texts:
        return Texts.of([self._request.seed])

    @cached_property
    def _seed_direction(self) -> Vectors:
        return self._inventory.directions(self._seed)[0]

    @cached_property
    def _history(self) -> Texts:
        watched = self._features.get(self._settings.features.history)
        return watched[watched.codes >= 0] if isinstance(watched, Texts) else Texts.of([])

    @cached_property
    def _is_stranger(self) -> bool:
        """Whether the user's lists, such as of watches and searches, are all empty."""
        lists = [column for column in self._features.values() if isinstance(column, Texts) and column.ndim == 2]
        return bool(lists) and all(columns.is_missing(column).all() for column in lists)

    @cached_property
    def _language(self) -> int | None:
        """The request's, else the given video's, the profile's, or that of the user's last watch."""
        request, languages = self._request, self._catalogue.values("language")
        assert languages.texts is not None
        profile = self._features.get(self._settings.features.language)
        name = request.language or (profile.decode()[0] if isinstance(profile, Texts) and not request.seed else None)
        if name:
            codes = languages.texts.encode([name, name.partition("-")[0]])
        else:
            codes = languages.array[(self._seed if request.seed else self._history[-1:]).codes_in(self._catalogue.ids)]
        return next((code for code in codes.tolist() if code >= 0), None)

    def _note(self, stage: str, kept: int, dropped: Rows) -> None:
        if self._request.explain:
            self._funnel.append(self._stage(stage, kept, dropped))

    def _stage(self, name: str, kept: int, dropped: NDArray[np.integer]) -> Stage:
        return Stage(name, int(kept), len(dropped), self._catalogue.ids.decode(dropped[:_EXAMPLES]).tolist())


def _items(
    logged: LoggedRequest, seconds: NDArray[np.float64] | None, sources: dict[str, Mask], explain: bool
) -> list[Item]:
    returned, definitions = logged.returned, logged.model.definitions
    videos, scores = logged.videos[returned].decode().tolist(), logged.scores[returned].tolist()
    expected = [None] * len(videos) if seconds is None else seconds[returned].tolist()
    given = {name: own[returned].tolist() for name, own in sources.items()}
    shown = columns.take(logged.features, returned) if explain else {}
    values = {definitions.ref(name): columns.to_list(column, len(videos)) for name, column in shown.items()}
    return [
        Item(
            video_id=video,
            score=scores[place],
            expected_watch_seconds=expected[place],
            sources=tuple(name for name, own in given.items() if own[place]),
            features={ref: column[place] for ref, column in values.items()} if explain else None,
        )
        for place, video in enumerate(videos)
    ]
