import json
from dataclasses import asdict
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from helpers import DAY, HOUR, SECOND, T, event
from typer.testing import CliRunner

from nextwatch import serving
from nextwatch.cli.main import app
from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.history import History
from nextwatch.store.ingest import import_rows, undo_import
from nextwatch.training import evaluate, pipeline, train
from nextwatch.training.metrics import Estimate
from nextwatch.training.vectors import user_vectors, video_vectors

POPULAR = {"retriever.name": "popular", "retriever.half_life": 1e6, "ranker.name": "none"}


def watches(start, **videos):
    """Each user watches their letters in turn, an hour apart."""
    return [
        event("watch", start + n * HOUR, user, video) for user, own in videos.items() for n, video in enumerate(own)
    ]


def values(result, slice="all", system="retriever"):
    return {name: estimate.value for name, estimate in result.slices[slice].metrics[system].items()}


@pytest.fixture
def known(workspace):
    """The videos are a, b, c and d by popularity, and a and b are the head."""
    import_rows(workspace, "events", watches(T, p="abcd", q="abc", r="ab", s="a"))
    train(workspace, POPULAR)
    return workspace


def test_later_watches_worked_by_hand(known):
    # s has b at place 0, then d at place 1. x has b at place 1, and n, which the model lacks. r's a is not new to r.
    import_rows(known, "events", watches(T + DAY, s="bd", x="bn", r="a"))
    result = evaluate(known, k=2)

    second = 1 / np.log2(3)
    assert (result.on, result.model, result.videos) == ("later", "m1", 5)
    assert values(result) == pytest.approx({"recall": 3 / 4, "ndcg": (1 + 2 * second) / 4, "map": 2 / 4})
    assert values(result, "head") == pytest.approx({"recall": 1, "ndcg": (1 + second) / 2, "map": 3 / 4})
    assert values(result, "tail")["map"] == 1 / 2
    assert values(result, "new")["recall"] == 0
    assert {name: (part.users, part.watches) for name, part in result.slices.items()} == {
        "all": (2, 4),
        "head": (2, 2),
        "tail": (1, 1),
        "new": (1, 1),
    }
    assert result.coverage["retriever"] == 4 / 5


def test_videos_that_could_not_be_shown_take_no_place(known):
    import_rows(known, "videos", [{"video_id": "a", "available": False}])
    import_rows(known, "events", [event("dislike", T, "x", "b"), *watches(T + DAY, x="c")])
    assert values(evaluate(known, k=1))["recall"] == 1


def test_a_request_is_made_before_the_impression_that_led_to_the_watch(known):
    # When c was shown, b was still ahead of it. By the time that it was watched, b had been too.
    shown, later = T + DAY, T + DAY + timedelta(minutes=5)
    rows = [
        event("impression", shown, "s", "c"),
        event("watch", shown + SECOND, "s", "b"),
        event("watch", later, "s", "c"),
    ]
    import_rows(known, "events", rows)
    assert values(evaluate(known), "tail")["map"] == 1 / 2


def test_what_the_model_learned_from_is_never_judged(workspace):
    first = import_rows(workspace, "events", watches(T, p="abc", q="ab"))
    train(workspace, POPULAR)
    undo_import(workspace, first.position)
    # The same watches under another zone, and one from before them.
    import_rows(workspace, "events", [*watches(T + 8 * HOUR, p="abc", q="ab"), *watches(T - DAY, q="c")])
    with pytest.raises(NextwatchError, match="no watch after those that m1 learned from"):
        evaluate(workspace, on="later")


def test_the_last_watch_is_hidden_from_samples_and_features(known, monkeypatch):
    import_rows(known, "events", [event("impression", T, "p", "d"), event("like", T + DAY, "p", "a")])
    seen, train_bundle = [], pipeline.train_bundle

    def spy(store, *arguments):
        with duck.connect() as db:
            events = History(db, store.workspace.log, store.workspace.log.head()).scan("events")
            seen.extend(db.execute(f"SELECT user_id || video_id FROM {events} ORDER BY ALL").fetchall())
        return train_bundle(store, *arguments)

    monkeypatch.setattr(pipeline, "train_bundle", spy)
    fits = set(known.fits.iterdir())
    result = evaluate(known, k=1)

    assert [pair for (pair,) in seen] == ["pa", "pb", "pc", "qa", "qb", "ra", "sa"]
    assert (result.on, result.model, result.retriever, result.slices["all"].users) == ("last", None, "popular", 3)
    assert result.slices["new"].watches == 1
    assert set(known.fits.iterdir()) == fits
    assert len(FeatureStore(known).models.manifests()) == 1


def test_both_stages_place_a_watch_as_score_does(trained, site, regular):
    videos = site.videos["video_id"].to_pylist()
    with serving.Recommender(trained) as recommender:
        offered = [item.video_id for item in recommender.recommend(regular, len(videos)).items]
    at = pd.Timestamp.now("UTC")
    pairs = [
        {"user_id": regular, "video_id": video, "timestamp": at.isoformat(), "surface": "home"} for video in offered
    ]
    order = np.argsort(-serving.score(trained, pairs)["score"].to_numpy())
    import_rows(trained, "events", [pairs[order[6]] | {"event": "watch"}])

    result = evaluate(trained, on="later")
    assert values(result, system="both_stages")["map"] == pytest.approx(1 / 7)
    assert list(asdict(result)["slices"]["all"]["ndcg_gain"]) == ["retriever", "both_stages"]


def test_exported_vectors_give_the_retrievers_scores_for_old_and_new_videos(imported, site, regular):
    train(imported, {"retriever.max_rounds": 2, "ranker.name": "none"})
    import_rows(imported, "videos", [site.videos.to_pylist()[0] | {"video_id": "new"}])
    videos = video_vectors(imported).to_pandas()
    user = user_vectors(imported).to_pandas().set_index("user_id").vector[regular]
    scored = serving.score(imported, [{"user_id": regular, "video_id": video} for video in videos.video_id])
    assert set(videos.video_id) == {"new", *site.videos["video_id"].to_pylist()}
    assert np.stack(videos.vector) @ user == pytest.approx(scored["score"].to_numpy(), abs=1e-4)


def test_an_interval_holds_the_truth_about_95_times_in_100():
    draws = np.random.default_rng(0).random((400, 300)) < 0.2
    assert 0.92 < np.mean([(e := Estimate.of(1.0 * users)).low <= 0.2 <= e.high for users in draws]) < 0.98
    assert Estimate.of(np.zeros(30)) == Estimate(0, 0, 0.1)


def test_the_commands(known, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, ["-C", str(known.root), *arguments], catch_exceptions=False).stdout

    result = json.loads(
        run("evaluate", "-k", "2", "--set", "retriever.name=popular", "--set=ranker.name=none", "--json")
    )
    assert (result["on"], result["k"], result["ranker"]) == ("last", 2, "none")
    assert result["slices"]["all"]["metrics"]["popular"]["recall"].keys() == {"value", "low", "high"}
    import_rows(known, "events", watches(T + DAY, s="b"))
    assert "1.000 (0.000 to 1.000)" in run("evaluate")
    run("vectors", "users", "--out", str(tmp_path / "users.parquet"))
    assert pd.read_parquet(tmp_path / "users.parquet").user_id.tolist() == list("pqrs")
