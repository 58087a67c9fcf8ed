import random
from datetime import timedelta

import pandas as pd
import pyarrow.compute as pc
import pytest
from feast import FeatureStore
from helpers import copy_of

from nextwatch.serving import Recommender, audit, score
from nextwatch.store import applying
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import registry
from nextwatch.store.ingest import import_rows
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.training import pipeline, ranking, train

QUICK = {"retriever.name": "popular", "ranker.max_rounds": 2}

NEW_FEATURES = """
user_clicks = view("user_clicks", events, by=user, clicks_2d=Count(on="click", window=timedelta(days=2)))


@transform(user_clicks)
def click_pace(clicks_2d):
    return {"clicks_per_hour": clicks_2d / 48}


ranking = FeatureService(
    name="ranking",
    features=[
        user_clicks,
        click_pace,
"""


def edit(workspace, old, new):
    path = workspace.feature_repo / "features.py"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def scores(workspace):
    with Recommender(workspace) as recommender:
        return {item.video_id: item.score for item in recommender.rank("u1", [f"v{n}" for n in range(1, 30)]).items}


def test_a_feature_added_in_feature_repo_alone_reaches_the_model_and_is_equal_on_both_paths(trained):
    edit(trained, 'ranking = FeatureService(\n    name="ranking",\n    features=[\n', NEW_FEATURES)
    applying.apply(trained)
    manifest = train(trained, QUICK, promote=True)
    assert {"clicks_2d", "clicks_per_hour"} <= manifest.ranker.inputs.numbers.keys()

    users, refs = [f"u{n}" for n in range(1, 40)], ["user_clicks:clicks_2d", "click_pace:clicks_per_hour"]
    rows = pd.DataFrame({"user_id": users, "event_timestamp": pd.Timestamp.now("UTC")})
    feast = FeatureStore(str(trained.feature_repo))
    online = feast.get_online_features(refs, rows.to_dict("records")).to_df()
    offline = feast.get_historical_features(rows, refs).to_df()
    assert online.clicks_2d.sum() > 0
    assert online.clicks_per_hour.tolist() == [clicks / 48 for clicks in online.clicks_2d]
    for name in ("clicks_2d", "clicks_per_hour"):
        assert online[name].to_numpy().tobytes() == offline[name].to_numpy().tobytes()

    with Recommender(trained) as recommender:
        served = recommender.recommend("u1", 1, explain=True).items[0].features
    assert [served[ref] for ref in refs] == online.loc[0, ["clicks_2d", "clicks_per_hour"]].tolist()
    assert audit(trained).mismatches == 0


def test_a_live_models_features_cannot_be_redefined_and_the_registry_stays_as_it_was(trained):
    before = registry.read_proto(trained.database)
    edit(trained, 'times_shown_30d=Count(on="impression", window=MONTH)', 'times_shown_30d=Count(on="impression")')
    with pytest.raises(NextwatchError, match=r"live model m1 reads user_video:impression_count.*under a new name"):
        applying.apply(trained)
    assert registry.read_proto(trained.database) == before

    models = ModelRegistry(trained)
    models.retire()
    applying.apply(trained)
    with pytest.raises(NextwatchError, match=r"m1 cannot go live.*user_video:impression_count"):
        models.promote("m1")


def test_reordering_a_service_changes_no_score(trained, frozen_clock):
    before = scores(trained)
    edit(trained, "        watch_recency,\n        user_video,\n", "        user_video,\n        watch_recency,\n")
    applying.apply(trained)
    assert scores(trained) == before


def test_a_later_model_waits_to_be_promoted_and_its_fit_changes_nothing_live(trained, site, frozen_clock):
    before = scores(trained)
    second = train(trained, QUICK, until=pc.max(site.events["timestamp"]).as_py() - timedelta(days=2))
    models = ModelRegistry(trained)
    assert second.fit_version != models.manifest("m1").fit_version
    assert (models.live_id(), scores(trained)) == ("m1", before)
    models.promote(second.id)
    assert scores(trained) != before


def test_a_run_depends_on_its_seed_and_on_nothing_after_until(imported, applied, site, tmp_path):
    until = pc.max(site.events["timestamp"]).as_py() - timedelta(days=2)
    shorter = copy_of(applied, tmp_path / "shorter")
    import_rows(shorter, "users", site.users)
    import_rows(shorter, "videos", site.videos)
    import_rows(shorter, "events", site.events.filter(pc.less(site.events["timestamp"], until)))

    settings = {"retriever.max_rounds": 1, "ranker.max_rounds": 2}
    whole, cut = (train(workspace, settings, until=until) for workspace in (imported, shorter))
    assert (whole.checksums, whole.fit_version, whole.metrics) == (cut.checksums, cut.fit_version, cut.metrics)
    assert train(imported, settings | {"seed": 1}, until=until).checksums != whole.checksums


def test_the_ranker_learns_after_its_retriever_and_the_live_retriever_learns_everything(imported, monkeypatch):
    last_watch, first_sample = {}, []
    train_retriever, samples = pipeline.RETRIEVERS["popular"].train, ranking.ranking_samples

    def note_retriever(model, task):
        result = train_retriever(model, task)
        last_watch[result.retriever.videos.vectors.tobytes()] = task.watches.times[-1]
        return result

    def note_samples(data, plan, retriever, *period, held_out):
        rows = samples(data, plan, retriever, *period, held_out=held_out)
        first_sample.append((last_watch[retriever.videos.vectors.tobytes()], rows.times[0], data.watches.times[-1]))
        return rows

    monkeypatch.setattr(pipeline.RETRIEVERS["popular"], "train", note_retriever)
    monkeypatch.setattr(ranking, "ranking_samples", note_samples)
    train(imported, QUICK)
    assert len(first_sample) == 3 and all(seen < sample for seen, sample, _ in first_sample)
    assert last_watch[ModelRegistry(imported).load().retriever.videos.vectors.tobytes()] == first_sample[0][2]


def test_a_log_of_watches_alone_trains_the_ranker_against_retrieved_candidates(workspace, site):
    import_rows(workspace, "videos", site.videos)
    watches = site.events.filter(pc.equal(site.events["event"], "watch"))
    import_rows(workspace, "events", watches.select(["user_id", "video_id", "timestamp", "watch_seconds"]))
    manifest = train(workspace, {"retriever.name": "popular", "ranker.name": "lightgbm"})
    placed = manifest.metrics["next_watch"]
    assert manifest.predicts_seconds
    assert placed["both_stages"]["seconds@10"] > placed["retriever"]["seconds@10"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ranker.name": "bert"}, "no ranker 'bert'. Choose one of youtube, lightgbm"),
        ({"retriever.depth": 3}, "retriever.depth: there is no such setting"),
        ({"split.test": 2}, "split.test"),
        ({}, "no watch of 3 s or more"),
    ],
)
def test_mistakes_are_named(workspace, settings, message):
    with pytest.raises(NextwatchError, match=message):
        train(workspace, settings)


def test_a_damaged_bundle_does_not_go_live(trained):
    second = train(trained, QUICK)
    ranker = trained.data / "models" / second.id / "ranker.onnx"
    ranker.write_bytes(ranker.read_bytes()[:-10])
    with pytest.raises(NextwatchError, match=r"ranker\.onnx is missing or damaged"):
        ModelRegistry(trained).promote(second.id)
    assert ModelRegistry(trained).live_id() == "m1"


def shown(count):
    """Impressions a minute apart, of random videos, of which every third is clicked."""
    videos = random.Random(0).choices(range(47), k=count)
    return [
        {"user_id": n % 31, "video_id": video, "timestamp": 1_700_000_000 + 60 * n, "clicked": n % 3 == 0}
        for n, video in enumerate(videos)
    ]


@pytest.mark.parametrize("late", ["impressions", "watch times"])
def test_a_site_that_began_to_log_something_late_gets_seconds_per_impression(workspace, late):
    rows = [row | {"watch_seconds": 30 * row["clicked"]} for row in shown(4000)]
    if late == "impressions":
        early = [row | {"clicked": None, "event": "watch"} for row in rows[:3600] if row["clicked"]]
    else:
        early = [row | {"watch_seconds": None} for row in rows[:3600]]
    import_rows(workspace, "events", early)
    import_rows(workspace, "events", rows[3600:])
    train(workspace, {"retriever.name": "popular", "ranker.name": "lightgbm"})
    assert pc.mean(score(workspace, rows[3600:])["expected_watch_seconds"]).as_py() == pytest.approx(10, rel=0.25)


def test_a_log_of_impressions_and_clicks_with_integer_context_that_some_rows_lack(workspace):
    rows = [row | {"clicked": None, "event": "impression", "slot": n % 4 or None} for n, row in enumerate(shown(900))]
    import_rows(workspace, "events", rows + [row | {"event": "click"} for row in rows[::3]])
    with pytest.raises(NextwatchError, match='watch_event="click"'):
        train(workspace)
    edit(workspace, "watch_threshold_seconds=3", 'watch_event="click"')
    edit(workspace, "surface=String", 'surface=String, slot=__import__("feast").types.Int64')
    manifest = train(workspace, QUICK)
    assert "slot" in manifest.ranker.inputs.numbers and "clicks" in manifest.metrics
    with Recommender(workspace) as recommender:
        features = recommender.recommend(0, 1, explain=True, slot="2").items[0].features
        assert recommender.recommend(0, 1).items[0].expected_watch_seconds is None
    assert (features["request:slot"], len(features["user_history:watched_ids"])) == (2, 10)
