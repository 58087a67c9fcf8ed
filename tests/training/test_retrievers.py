"""What the retrieval networks learn from logs with a known pattern."""

import numpy as np
import pytest

from nextwatch.serving import Recommender, audit
from nextwatch.store import clock
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import import_rows
from nextwatch.training import train

START, DAY = 1_700_000_000, 86_400
ALONE = {"ranker.name": "none", "retriever.max_rounds": 3}


def series(name, episodes, users, start=START):
    """Each user watches five episodes in order, from one of their own, and the first follows the last."""
    return [
        {"user_id": f"{name}-fan{u}", "video_id": f"{name}{(u + n) % episodes}", "timestamp": start + 600 * u + 60 * n}
        for u in range(users)
        for n in range(5)
    ]


def up_next(workspace, *videos):
    """The first episode of their series that a new user gets, who has just watched these."""
    user, now = "-".join(videos), clock.now() // clock.SECOND
    rows = [{"user_id": user, "video_id": v, "timestamp": now - 60 * (len(videos) - n)} for n, v in enumerate(videos)]
    import_rows(workspace, "events", rows, live=True)
    with Recommender(workspace) as recommender:
        return next(item.video_id for item in recommender.recommend(user, 30).items if item.video_id[0] == user[0])


@pytest.mark.parametrize("name", ["youtube", "two_tower"])
def test_it_follows_the_latest_watch_and_goes_on_from_its_checkpoint_as_the_catalogue_grows(workspace, name):
    import_rows(workspace, "events", series("m", 20, 300))
    train(workspace, ALONE | {"retriever.name": name})
    # The new ids sort first, so every old video's row moves.
    import_rows(workspace, "events", series("a", 10, 200, START + 3 * DAY))
    with pytest.raises(NextwatchError, match="another network"):
        train(workspace, {"resume": "live", "retriever.embedding": 8})
    assert train(workspace, {"resume": "live"}, promote=True).retriever.name == name
    with pytest.raises(NextwatchError, match="no watch newer"):
        train(workspace, {"resume": "m2"})
    assert (up_next(workspace, "m3", "m4"), up_next(workspace, "a6", "a7")) == ("m5", "a8")
    assert audit(workspace).mismatches == 0


def test_a_service_with_no_time_gaps_a_recurrent_encoder_and_word2vec(workspace):
    pytest.importorskip("gensim")
    path = workspace.feature_repo / "features.py"
    path.write_text(path.read_text().replace("        watch_gaps,\n", ""))
    import_rows(workspace, "events", series("m", 20, 300))
    manifest = train(workspace, ALONE | {"retriever.encoder.kind": "gru", "retriever.pretrain": "word2vec"})
    assert "watch_gap_seconds" not in manifest.features
    assert up_next(workspace, "m3", "m4") == "m5"


def test_without_the_correction_popular_videos_are_pushed_down(workspace):
    random, shares = np.random.default_rng(0), 1 / np.arange(1, 301)
    videos = random.choice(300, 4000, p=shares / shares.sum()).tolist()
    import_rows(
        workspace, "events", [{"user_id": n // 2, "video_id": v, "timestamp": START + n} for n, v in enumerate(videos)]
    )
    runs = (train(workspace, ALONE | {"retriever.name": "two_tower", "retriever.logq": on}) for on in (True, False))
    corrected, plain = (run.metrics["next_watch"]["retriever"]["recall@10"] for run in runs)
    assert corrected > 1.15 * plain


def test_on_an_old_log_the_second_stage_adds_co_watching_and_ignores_what_has_expired(workspace, caplog):
    import_rows(workspace, "events", series("m", 20, 300))
    # This retriever reads no history, so the order has to come from the second stage.
    with caplog.at_level("INFO", "nextwatch"):
        manifest = train(workspace, {"retriever.name": "popular", "ranker.max_rounds": 1, "ranker.encoder.kind": "gru"})
    assert manifest.ranker.blend.co_watch > 0
    assert "days ago, so the ranker ignores features that expire: " in caplog.text
    assert up_next(workspace, "m3", "m4") == "m5"


def test_a_requests_scores_add_up_to_about_one_watch_also_after_resuming(workspace):
    import_rows(workspace, "events", series("m", 20, 300))
    train(workspace, {"retriever.max_rounds": 1, "ranker.max_rounds": 1})
    later = series("m", 20, 100, START + 3 * DAY)
    import_rows(workspace, "events", [row | {"user_id": "late" + row["user_id"]} for row in later])
    for model in ("m1", "m2"):
        if model == "m2":
            train(workspace, {"resume": "live", "retriever.logq": False}, promote=True)
        with Recommender(workspace) as recommender:
            totals = [sum(item.score for item in recommender.recommend(f"m-fan{u}", 20).items) for u in range(20)]
        assert 0.3 < np.mean(totals) < 3
