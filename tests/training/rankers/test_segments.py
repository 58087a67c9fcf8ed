from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from nextwatch.store.models.inputs import FIRST_TERM
from nextwatch.training.rankers import RANKERS
from nextwatch.training.ranking import fit_stage
from nextwatch.training.settings import TrainSettings


def test_trees_for_a_segment_with_no_likes_take_that_chance_from_the_shared_ones(world, tmp_path):
    task = world().task(2000)
    likes = task.training.outcomes["like"] * (task.training.batch["surface"][:, 0] == FIRST_TERM)
    task = replace(task, training=replace(task.training, outcomes={"like": likes}))
    data = SimpleNamespace(
        segment_feature="surface",
        settings=TrainSettings.parse({"segments": {"positives": 100}}),
        store=SimpleNamespace(workspace=SimpleNamespace(data=tmp_path)),
    )
    ranker = fit_stage(data, RANKERS["lightgbm"](name="lightgbm", max_trees=10, weights={"like": 50}), task).ranker
    assert sorted(segment.value for segment in ranker.spec.segments) == ["a", "b"]

    batch = world().rows(20, 2).batch | {"surface": np.full((1, 1), FIRST_TERM + 1, np.int32)}
    routed, shared = ranker.predict_batch(batch), replace(ranker, segments=()).predict_batch(batch)
    assert routed.score == pytest.approx(routed.expected + 50 * shared.chances["like"])
    assert routed.expected != pytest.approx(shared.expected)
