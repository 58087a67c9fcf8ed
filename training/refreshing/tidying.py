"""Keeping the disk that daily runs use within bounds."""

from collections.abc import Sequence

from nextwatch.store import runs
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.runs import Run
from nextwatch.training.refreshing.refresher import base_of, served_models

_RECORDS = 1000


def tidy(store: FeatureStore, records: Sequence[Run], keep: int) -> int:
    """`records` are newest first. Models that were trained by hand stay. Returns the bytes that were freed."""
    made = {model for run in records for refresh in run.refreshes for model in refresh.trained}
    with store.workspace.upkeep:
        in_use = filter(None, [*served_models(store).values(), store.models.previous_id()])
        freed = store.models.prune(keep, among=made - {base_of(model, records) for model in in_use}).bytes
    for run in records[_RECORDS:]:
        runs.delete(store.workspace, run)
    return freed
