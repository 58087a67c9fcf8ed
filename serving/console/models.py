"""The trained models, and the last comparison of rankers."""

from typing import Any

from nextwatch.store.models.cards import Comparison
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.workspace import Workspace

_SHOWN = {"id", "created_at", "until", "predicts_seconds", "metrics", "card", "settings"}


def models(workspace: Workspace) -> dict[str, Any]:
    registry = ModelRegistry(workspace)
    described = [
        manifest.model_dump(include=_SHOWN)
        | {"retriever": manifest.retriever.name, "ranker": manifest.ranker and manifest.ranker.name}
        for manifest in reversed(registry.manifests())
    ]
    return {"live": registry.live_id(), "models": described, "comparison": Comparison.last(workspace.data)}
