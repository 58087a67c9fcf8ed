"""Answering a request: retrieve, look up features, rank, and log what was used."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from time import monotonic
from typing import Any, Self

from nextwatch.serving.feature_log import FeatureLog
from nextwatch.serving.live import LiveModel
from nextwatch.serving.log_format import LoggedRequest
from nextwatch.serving.retrieval import retrieve
from nextwatch.serving.settings import MAX_CANDIDATES, MAX_K, ServeSettings
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore, request_time
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Columns
from nextwatch.store.features.definitions import Definitions
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.spelling import spelled
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models.stages import best
from nextwatch.store.online.snapshot import Snapshot
from nextwatch.store.tables import MAX_ID_BYTES
from nextwatch.store.workspace import Workspace

_CHECK_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Item:
    video_id: str
    score: float
    expected_watch_seconds: float | None
    sources: tuple[str, ...]
    # With `explain`: what the models read, keyed view:feature.
    features: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Recommendation:
    request_id: str
    model: str
    items: list[Item]

    def to_dict(self) -> dict[str, Any]:
        items = [asdict(item) for item in self.items]
        for item in items:
            if item["features"] is None:
                del item["features"]
        return {"request_id": self.request_id, "model": self.model, "items": items}


class Recommender:
    """The live model on the workspace's online features. Threads can share one.

    Close it, or use it in a `with` block, so that its last requests reach the feature log.
    """

    def __init__(self, workspace: Workspace | str | Path, settings: Mapping[str, Any] | None = None) -> None:
        """`settings` are laid over the workspace's `[serve]` section."""
        workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        self._settings = ServeSettings.parse(workspace.settings("serve", settings), "serve.")
        self._store = FeatureStore(workspace)
        self._live = LiveModel(self._store, self._store.models.load(), self._store.definitions())
        self._checked = monotonic()
        self._log = FeatureLog(workspace)

    def recommend(self, /, user_id: str | int, k: int = 10, *, explain: bool = False, **context: Any) -> Recommendation:
        """The best `k` videos that the user has not watched; fewer only if there are no more."""
        if not 1 <= k <= MAX_K:
            raise NextwatchError(f"k is {k}, and must be from 1 to {MAX_K:,}.")
        return self._store.online.read(lambda snapshot: self._answer(snapshot, user_id, None, k, explain, context))

    def rank(
        self, /, user_id: str | int, video_ids: Sequence[str | int], *, explain: bool = False, **context: Any
    ) -> Recommendation:
        """Every given video once, best first."""
        if len(video_ids) > MAX_CANDIDATES:
            raise NextwatchError(f"A request can rank at most {MAX_CANDIDATES:,} videos. Use `score` for more.")
        videos = Texts.of(list(dict.fromkeys(_id("video_id", video) for video in video_ids)))
        return self._store.online.read(
            lambda snapshot: self._answer(snapshot, user_id, videos, len(videos), explain, context)
        )

    def close(self) -> None:
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _current(self, definitions: Definitions) -> LiveModel:
        """A newly promoted model takes over within a second. Each request is answered by one model throughout."""
        live, is_redefined = self._live, self._live.definitions.version != definitions.version
        if is_redefined or monotonic() > self._checked + _CHECK_SECONDS:
            self._checked, models = monotonic(), self._store.models
            bundle = live.bundle if models.live_id() == live.bundle.manifest.id else models.load()
            if is_redefined or bundle is not live.bundle:
                live = self._live = LiveModel(self._store, bundle, definitions)
        return live

    def _answer(
        self,
        snapshot: Snapshot,
        user_id: str | int,
        videos: Texts | None,
        k: int,
        explain: bool,
        context: Mapping[str, Any],
    ) -> Recommendation:
        live = self._current(snapshot.definitions)
        if unknown := context.keys() - live.definitions.request_columns.keys():
            known = ", ".join(live.definitions.request_columns) or "none"
            raise NextwatchError(f"{min(unknown)} is not request context. feature_repo/ declares: {known}.")
        given = {name: [value] for name, value in context.items() if value is not None}
        rows = live.context(given) | request_time(snapshot) | {"user_id": Texts.of([_id("user_id", user_id)])}

        def look_up(plan: Plan, videos: Texts) -> Columns:
            return plan.run(rows | {"video_id": videos}, snapshot, live.bundle.fit)

        features = live.user_plan.run(rows, snapshot, live.bundle.fit)
        retriever = live.bundle.retriever
        user = retriever.user_vectors(features, 1)
        source = retriever.spec.name if videos is None else "request"
        if videos is None:
            count = max(self._settings.candidates, k)
            videos = retrieve(retriever.videos, user[0], count, lambda found: look_up(live.filter_plan, found))
        features |= look_up(live.video_plan, videos)
        scores = live.scores(features, user, videos)
        returned = best(scores, k)

        request = LoggedRequest(
            uuid.uuid4().hex, live, snapshot.head.position, rows, videos, features, returned, scores
        )
        self._log.add(request)
        return Recommendation(request.id, live.bundle.manifest.id, _items(request, source, explain))


def _items(request: LoggedRequest, source: str, explain: bool) -> list[Item]:
    live, returned = request.model, request.returned
    videos, scores = request.videos[returned].decode().tolist(), request.scores[returned].tolist()
    shown = columns.take(request.features, returned) if explain else {}
    values = {live.definitions.ref(name): columns.to_list(column, len(videos)) for name, column in shown.items()}
    return [
        Item(
            video_id=video,
            score=score,
            expected_watch_seconds=score if live.bundle.manifest.predicts_seconds else None,
            sources=(source,),
            features={ref: column[place] for ref, column in values.items()} if explain else None,
        )
        for place, (video, score) in enumerate(zip(videos, scores, strict=True))
    ]


def _id(name: str, value: str | int) -> str:
    text = None if value is None else spelled(name, str(value))
    if text is None or len(text.encode()) > MAX_ID_BYTES:
        raise NextwatchError(f"A {name} must have from 1 to {MAX_ID_BYTES} bytes.")
    return text
