"""One attempt at an answer: search for candidates, look up their features, rank them, and choose a page."""

import uuid
from typing import NamedTuple

import numpy as np

from nextwatch.serving import cursor
from nextwatch.serving.answers import Item, Recommendation
from nextwatch.serving.arrays import Floats, Vectors
from nextwatch.serving.attempt import ONLINE_STORE, RANKER, Attempt
from nextwatch.serving.bayes.posterior import Belief, lifted
from nextwatch.serving.bayes.regressors import Regressors
from nextwatch.serving.feature_log.layout import LoggedRequest
from nextwatch.serving.inquiry import Inquiry
from nextwatch.serving.lineup import Route
from nextwatch.serving.page import Page, choose, explore
from nextwatch.serving.request import Request
from nextwatch.serving.retrieval.search import search
from nextwatch.serving.state import ServingState
from nextwatch.store.catalogue import Mask
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models.heads import Prediction
from nextwatch.store.models.top import best

Answer = tuple[Recommendation, LoggedRequest]


class _Ranking(NamedTuple):
    """A value for each candidate. `merit` is on a log scale."""

    scores: Floats
    merit: Floats
    seconds: Floats | None
    # The model's prediction, before the posterior's correction.
    own: Prediction
    belief: Belief | None


def answer(state: ServingState, request: Request, route: Route, attempt: Attempt) -> Answer:
    """By the route's model, which it must have."""
    if attempt.begin("snapshot", ONLINE_STORE):
        return state.store.online.read(lambda snapshot: _answer(Inquiry(state, request, route, attempt, snapshot)))
    return _answer(Inquiry(state, request, route, attempt, None))


def _answer(inquiry: Inquiry) -> Answer:
    request, attempt, user = inquiry.request, inquiry.attempt, _user_vector(inquiry)
    if request.given is None:
        candidates, known = search(inquiry, user[0])
        videos, sources = inquiry.catalogue.texts(candidates.rows), candidates.sources
    else:
        videos, sources, known = request.given, {"request": np.ones(request.k, bool)}, {}

    attempt.begin("features")
    features = inquiry.user_features | inquiry.look_up(inquiry.live.video_plan, videos, known)
    ranking = _rank(inquiry, videos, features, user)

    attempt.begin("selection")
    if request.seed and not request.user and inquiry.seed_direction.any():
        ranking = _by_likeness(inquiry, videos, ranking)
    page = _page(inquiry, videos, ranking)
    if len(page.explored):
        sources = sources | {"explore": np.bincount(page.places[page.explored], minlength=len(videos)) > 0}
    logged = _logged(inquiry, videos, features, ranking, page)
    items = _items(logged, ranking.seconds, sources, request.explain)
    has_more = request.given is None and len(items) == request.k
    more = cursor.after(request.seen, videos[page.places]) if has_more else None

    attempt.begin("end")
    recommendation = Recommendation(
        request_id=logged.id,
        model=inquiry.live.bundle.manifest.id,
        items=items,
        arm=logged.arm,
        cursor=more,
        degraded=logged.degraded,
        funnel=inquiry.funnel.stages if inquiry.funnel else None,
        seconds=attempt.seconds,
        experiment=logged.experiment,
    )
    return recommendation, logged


def _user_vector(inquiry: Inquiry) -> Vectors:
    """Shape (1, width). It is missing if the attempt does without the model."""
    retriever = inquiry.live.bundle.retriever
    if inquiry.attempt.begin("user_vector", "model"):
        return retriever.user_vectors(inquiry.user_features, 1)
    return np.full((1, retriever.width), np.nan, np.float32)


def _rank(inquiry: Inquiry, videos: Texts, features: Columns, user: Vectors) -> _Ranking:
    """With no ranker, the scores are the retriever's."""
    live, bayes = inquiry.live, inquiry.settings.bayes
    if live.bundle.ranker is None or not inquiry.attempt.begin("ranker", RANKER):
        own = live.predict(features, user, videos, ranked=False)
        return _Ranking(own.score, own.score, None, own, None)
    own = predicted = live.predict(features, user, videos, hidden=bayes.updates and bayes.hidden > 0)
    belief = None
    if bayes.is_on:
        inquiry.attempt.begin("posterior")
        posterior = inquiry.state.posteriors.get(live.bundle.manifest.id, bayes)
        belief = Belief(posterior, Regressors.of(own, features, videos, bayes.spreads(live.plan)))
        predicted = lifted(own, belief.lifts)
    seconds = predicted.expected if live.bundle.manifest.predicts_seconds else None
    return _Ranking(predicted.score, predicted.merit, seconds, own, belief)


def _by_likeness(inquiry: Inquiry, videos: Texts, ranking: _Ranking) -> _Ranking:
    cosines = (inquiry.inventory.directions(videos) @ inquiry.seed_direction).astype(np.float64)
    return ranking._replace(scores=cosines, merit=cosines)


def _page(inquiry: Inquiry, videos: Texts, ranking: _Ranking) -> Page:
    if inquiry.request.given is not None:
        return Page(best(ranking.scores, len(videos)))
    page = choose(inquiry, videos.codes, ranking.merit)
    if ranking.belief and inquiry.settings.bayes.explore:
        return explore(inquiry, videos.codes, page, ranking.own, ranking.belief)
    return page


def _logged(inquiry: Inquiry, videos: Texts, features: Columns, ranking: _Ranking, page: Page) -> LoggedRequest:
    return LoggedRequest(
        id=uuid.uuid4().hex,
        model=inquiry.live,
        position=inquiry.snapshot.head.position if inquiry.snapshot else 0,
        at=inquiry.now,
        rows=inquiry.rows,
        videos=videos,
        features=features,
        returned=page.places,
        scores=ranking.scores,
        degraded=tuple(inquiry.attempt.degraded),
        experiment=inquiry.route.experiment,
        arm=inquiry.route.arm,
        posterior=ranking.belief.posterior.version if ranking.belief else None,
        explored=(page.explored + 1).tolist(),
    )


def _items(logged: LoggedRequest, seconds: Floats | None, sources: dict[str, Mask], explain: bool) -> list[Item]:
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
