"""What every retriever must do, and each kind of ranker, from the log to a recommendation."""

import numpy as np
import pytest

from nextwatch.serving import Recommender, score
from nextwatch.store.ingest import import_rows
from nextwatch.training import train
from nextwatch.training.retrievers import RETRIEVERS

MODELS = [(name, "none") for name in RETRIEVERS] + [("popular", name) for name in ("youtube", "lightgbm")]
each_model = pytest.mark.parametrize(("retriever", "ranker"), MODELS)


def names(retriever, ranker):
    return {"retriever.name": retriever, "ranker.name": ranker}


@each_model
def test_it_learns_and_serves_anyone(imported, site, retriever, ranker):
    metrics = train(imported, names(retriever, ranker)).metrics
    if ranker == "none":
        by_chance = 10 / len(site.videos)
        assert metrics["next_watch"]["retriever"]["recall@10"] > 1.5 * by_chance
    else:
        watch_time = metrics["watch_time"]
        assert watch_time["ranker"]["xauc"] > watch_time["video_mean"]["xauc"] + 0.05
        assert 0.75 < watch_time["ranker"]["predicted_over_actual"] < 1.25

    with Recommender(imported) as recommender:
        for user in ("u1", "nobody"):
            items = recommender.recommend(user, 1000).items
            assert len(items) > 100
            assert {item.video_id for item in items} <= set(site.videos["video_id"].to_pylist())
        assert all(np.isfinite(item.score) for item in recommender.rank("nobody", ["v1", "no such video"]).items)
        assert recommender.rank("u1", []).items == []
    assert len(score(imported, [])) == 0


@each_model
def test_it_trains_on_a_few_dozen_watches_with_no_other_columns(workspace, retriever, ranker):
    watches = [
        {"user_id": user, "video_id": (user + step) % 9, "timestamp": 1_700_000_000 + 100 * step + user}
        for user in range(8)
        for step in range(5)
    ]
    import_rows(workspace, "events", watches)
    train(workspace, names(retriever, ranker))
    with Recommender(workspace) as recommender:
        items = recommender.recommend(0, 10).items
    assert sorted(item.video_id for item in items) == ["5", "6", "7", "8"]
    assert {item.expected_watch_seconds for item in items} == {None}


def test_the_networks_learn_with_the_sparse_tables_of_a_large_catalogue(imported, monkeypatch):
    monkeypatch.setattr("nextwatch.training.layers._SPARSE_ROWS", 100)
    metrics = train(imported, {"retriever.max_rounds": 4}).metrics
    assert metrics["next_watch"]["retriever"]["recall@10"] > metrics["next_watch"]["popular"]["recall@10"]
    assert metrics["watch_time"]["ranker"]["xauc"] > metrics["watch_time"]["video_mean"]["xauc"] + 0.05
