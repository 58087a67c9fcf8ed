"""One user's recommendations, with the reasons for each. It tells nothing of them that `explain` does not."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nextwatch.serving.arrays import Floats
from nextwatch.serving.console import reasons
from nextwatch.serving.feature_log.layout import LoggedRequest
from nextwatch.serving.recommender import Recommender
from nextwatch.store import census
from nextwatch.store.experiments.registry import ExperimentRegistry
from nextwatch.store.features import columns
from nextwatch.store.features.columns import Column, Columns
from nextwatch.store.features.definitions import TransformView
from nextwatch.store.features.profile import profile
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models.inputs import CANDIDATE
from nextwatch.store.workspace import Workspace

K = 10

_SHOWN = ("title", "channel_id", "duration_seconds", "language", "tags")


def look_up(workspace: Workspace, recommender: Recommender, user_id: str, context: Mapping[str, Any]) -> dict[str, Any]:
    answer, request = recommender.look(user_id, K, context)
    live = request.model
    own = {name: columns.to_list(request.features[name], 1)[0] for name in live.user_plan.features}
    watched = own.get(recommender.settings.features.history) or []
    dropped = [video for stage in answer.funnel or () for video in stage.examples]
    is_explained = live.bundle.ranker is not None and len(request.videos) > 1
    return answer.to_dict() | {
        "use_own": answer.arm is not None
        and ExperimentRegistry(workspace).get(answer.experiment).arm(answer.arm).is_own,
        "context": {name: own.get(name) for name in live.definitions.context if name in own},
        "user": {live.definitions.ref(name): value for name, value in own.items()},
        "watched": watched,
        "scores": profile(request.scores, np.zeros(len(request.scores), int)),
        "reasons": _reasons(request) if is_explained else None,
        "videos": videos(workspace, [*(item.video_id for item in answer.items), *watched, *dropped]),
    }


def videos(workspace: Workspace, ids: Sequence[Any]) -> list[dict[str, Any]]:
    """A list, since an id such as `__proto__` is no safe key in a browser."""
    described = census.described(workspace, [video for video in set(ids) if isinstance(video, str)], _SHOWN)
    return [{"video_id": video, **values} for video, values in described.items()]


def _reasons(request: LoggedRequest) -> dict[str, Any]:
    """The first group is the video's id, which carries its embedding and the retriever's score for this user."""
    live, definitions = request.model, request.model.definitions
    user = live.bundle.retriever.user_vectors(request.features, 1)
    varying = [name for name in live.plan.features if len(request.features[name]) > 1]
    groups = reasons.groups_of(definitions, varying)

    def score(mixed: Columns) -> Floats:
        candidates = mixed[CANDIDATE]
        assert isinstance(candidates, Texts)
        return live.predict(mixed, user, candidates).score

    features = request.features | {CANDIDATE: request.videos}
    found = reasons.measure(score, features, [[CANDIDATE], *groups], request.scores, request.returned)
    for group in groups:
        # What is computed, such as a rate, says more than the counts behind it.
        group.sort(key=lambda name: (not isinstance(definitions.view_of[name], TransformView), len(name)))
    return {
        "are_logarithms": found.are_logarithms,
        "typical": found.typical,
        "groups": [[], *([definitions.ref(name) for name in group] for group in groups)],
        "medians": {definitions.ref(name): _median(request.features[name]) for name in varying},
        "effects": found.effects.tolist(),
    }


def _median(column: Column) -> float | None:
    if isinstance(column, Texts) or column.ndim > 1 or column.dtype.kind not in "fiu":
        return None
    return float(np.median(present)) if len(present := column[column == column]) else None
