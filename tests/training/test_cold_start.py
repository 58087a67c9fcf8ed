import logging

import numpy as np
import pytest
from helpers import HOUR, T, event

from nextwatch import serving
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.fit import Embedding
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.ingest import import_rows
from nextwatch.store.models.inputs import NUMBERS, Inputs
from nextwatch.store.models.stages import Retriever, StageSpec
from nextwatch.training import cold_start, train
from nextwatch.training.content import Described, check_content


def test_the_regression_worked_by_hand():
    # Two videos of channel x, two of y, and unwatched ones of x, of another channel and of none.
    channels = np.array([[2], [2], [3], [3], [2], [1], [0]], np.int32)
    described = Described(
        Inputs(texts={"channel": "channels"}),
        {"channels": Vocabulary("xy")},
        {NUMBERS: np.empty((7, 0), np.float32), "channel": channels},
    )
    vectors = np.array([[1, 5], [1, 5], [-1, 5], [-1, 5], *[[9, 9]] * 3], np.float32)
    plain = Retriever(StageSpec(name="", inputs=Inputs()), b"", {}, Embedding(Vocabulary("abcdefg"), vectors))
    made = cold_start.with_content(plain, described, np.array([3, 3, 3, 3, 0, 0, 0])).videos.vectors

    weight = 2 * np.log(4)
    assert (made[:4] == vectors[:4]).all()
    assert made[4:] == pytest.approx(np.array([[weight / (weight + cold_start._PENALTY), 5], [0, 5], [0, 5]]), abs=1e-3)


def test_vectors_place_videos_without_watches_and_both_stages_read_them(workspace, caplog):
    """Each user keeps to one of two topics, which only the vectors tell."""
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((2, 64))

    def videos(numbers):
        return [{"video_id": n, "title_vector": (topics[n % 2] + rng.standard_normal(64)).tolist()} for n in numbers]

    import_rows(workspace, "videos", [*videos(range(70)), {"video_id": "short", "title_vector": [1.0, 2.0]}])
    rows = [
        event("watch", T + (user + turn) * HOUR, user, 2 * video + user % 2)
        for user in range(150)
        for turn, video in enumerate(rng.permutation(30)[:10].tolist())
    ]
    import_rows(workspace, "events", rows)
    with caplog.at_level(logging.WARNING):
        manifest = train(workspace, {"retriever.max_rounds": 4})
    assert "1 of the 71 values of title_vector are not lists of 64 numbers" in caplog.text
    assert manifest.content.inputs.features == ["title_vector"]
    assert "title_vector" in manifest.ranker.inputs.features
    assert "thumbnail_vector" not in manifest.features

    with serving.Recommender(workspace) as recommender:
        import_rows(workspace, "videos", videos(range(70, 80)), live=True)
        for user in (0, 1):
            ranked = [int(item.video_id) for item in recommender.rank(user, range(60, 80)).items]
            assert {video % 2 for video in ranked[:10]} == {user}
    report = serving.audit(workspace)
    assert (report.requests, report.mismatches) == (2, 0)


@pytest.mark.parametrize("feature", ["video_click_rate", "video_age_seconds", "user_language_embedding", "surface"])
def test_content_describes_a_video_by_itself(workspace, feature):
    definitions = FeatureStore(workspace).definitions()
    check_content(Plan(definitions, ["channel", "video_language_embedding"]))
    with pytest.raises(NextwatchError, match=f"'content' lists .*:{feature}"):
        check_content(Plan(definitions, ["channel", feature]))
