from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow.compute as pc
import pytest

from nextwatch.serving import Recommender, audit, score
from nextwatch.store import clock
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.ingest import import_rows
from nextwatch.store.models.inputs import FIRST_TERM, NUMBERS
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.training import resuming, train
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.dataset import Dataset
from nextwatch.training.ranking import _whole_pages, period_samples, ranking_samples, ranking_task
from nextwatch.training.retrievers.popular import Popular
from nextwatch.training.samples import REQUEST
from nextwatch.training.settings import TrainSettings

QUICK = {"retriever.name": "popular", "ranker.max_rounds": 2}
MONDAY = 19_723 * 86_400


def test_samples_on_disk_give_the_same_task_and_only_training_is_down_sampled(imported, site):
    settings = TrainSettings.parse({"samples": {"keep_negatives": 0.25, "max_rows": 1000}})
    data = Dataset(FeatureStore(imported), settings, clock.now())
    plan, periods, before = data.ranking([]), data.periods, set(imported.root.rglob("*"))
    retriever = Popular().of(data.watches, data.videos(periods.end))
    samples = period_samples(data, plan, retriever, retriever)
    task = ranking_task(data, plan, samples.training, samples.validation)

    shown = len(data.shown.between(periods.ranker, periods.validation))
    assert 1000 < len(task.training) < shown / 2 and task.training.weights.sum() == pytest.approx(shown, rel=0.05)
    assert task.validation.weights.tolist() == [1] * len(data.shown.between(periods.validation, periods.test))
    assert set(task.training.positions) == set(range(1, 9)) and list(task.training.outcomes) == ["like"]
    assert np.nansum(data.shown.numbers("_like")) == pc.sum(pc.equal(site.events["event"], "like")).as_py()
    some = _whole_pages(data.shown, 800, 0).numbers(REQUEST)
    assert 500 < len(some) == np.isin(data.shown.numbers(REQUEST), some).sum() < 1100

    data.settings = settings.model_copy(update={"samples": settings.samples.model_copy(update={"piece_rows": 1500})})
    training = ranking_samples(data, plan, retriever, periods.ranker, periods.validation, held_out=False)
    streamed = ranking_task(data, plan, training, samples.validation)
    assert isinstance(streamed.training.batch[NUMBERS].base, np.memmap) and set(imported.root.rglob("*")) == before
    for name, array in task.training.batch.items():
        np.testing.assert_array_equal(streamed.training.batch[name], array)


def seventeen_days(workspace):
    """A third are clicked. On weekends a click is watched for ten times as long."""
    import_rows(workspace, "users", [{"user_id": n, "region": ["north", "south", "south"][n % 3]} for n in range(30)])
    random, rows = np.random.default_rng(0), []
    for second in range(0, 17 * 86_400, 500):
        user, video, clicked = int(random.integers(31)), int(random.integers(20)), bool(random.random() < 1 / 3)
        seconds = 6 * clicked * (10 if second // 86_400 % 7 > 4 else 1)
        rows.append(
            {
                "user_id": user,
                "video_id": video,
                "timestamp": MONDAY + second,
                "clicked": clicked,
                "watch_seconds": seconds,
            }
        )
    import_rows(workspace, "events", rows)


def test_weekends_get_their_own_ranker_although_validation_has_none(workspace):
    seventeen_days(workspace)
    manifest = train(workspace, QUICK | {"segments.by": "weekend", "segments.positives": 100})
    assert [segment.value for segment in manifest.ranker.segments] == ["0", "1"]
    rows = [{"user_id": 1, "video_id": 1, "timestamp": MONDAY + days * 86_400} for days in (11.5, 12.5)]
    assert score(workspace, rows)["expected_watch_seconds"].to_pylist() == pytest.approx([2, 20], rel=0.35)


def test_a_large_region_has_its_own_ranker_on_every_path_and_the_others_share(workspace, frozen_clock):
    seventeen_days(workspace)
    train(workspace, QUICK | {"segments.by": "user_profile:region", "segments.positives": 300})
    ranker = ModelRegistry(workspace).load().ranker
    assert [segment.value for segment in ranker.spec.segments] == ["south"]

    users = [0, 1, 30]
    scored = score(workspace, [{"user_id": user, "video_id": 1, "timestamp": frozen_clock} for user in users])
    with Recommender(workspace) as recommender:
        served = [recommender.rank(user, [1, 2]).items for user in users]
    served = [next(item.score for item in items if item.video_id == "1") for items in served]
    assert served == pytest.approx(scored["score"].to_pylist(), rel=1e-5)
    assert audit(workspace).mismatches == 0

    inputs = ranker.spec.inputs
    batch = {NUMBERS: np.ones((3, sum(inputs.numbers.values())), np.float32)}
    batch |= {name: np.ones((1, 1), np.int32) for name in inputs.texts} | {"region": np.int32([[3], [2], [0]])}
    shared, south = (
        replace(ranker, segments=()).predict_batch(batch, hidden=True),
        ranker.segments[0].predict_batch(batch),
    )
    routed = ranker.predict_batch(batch, hidden=True)
    assert routed.score == pytest.approx([shared.score[0], south.score[1], shared.score[2]], rel=1e-5)
    assert routed.score[1] != pytest.approx(shared.score[1], rel=1e-3) and (routed.hidden == shared.hidden).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"segments": {"by": "age"}}, "no text, true-or-false or integer feature 'age'"),
        ({"samples": {"source": "own"}}, "Too few impressions with outcomes are your own"),
        ({"samples": {"negative_rule": "above_click"}}, "leaves too few negatives"),
    ],
)
def test_a_rule_that_the_log_cannot_meet_is_refused(workspace, settings, message):
    seventeen_days(workspace)
    with pytest.raises(NextwatchError, match=message):
        Dataset(FeatureStore(workspace), TrainSettings.parse(settings), clock.now()).ranking([])


def test_both_sources_give_two_models_and_the_one_of_all_the_data_goes_live(workspace):
    seventeen_days(workspace)
    ours = {"source": "nextwatch", "clicked": True, "watch_seconds": 100}
    rows = [{"user_id": n % 31, "video_id": n % 20, "timestamp": MONDAY + 4000 * n + 1} | ours for n in range(360)]
    import_rows(workspace, "events", rows)
    manifest = train(workspace, QUICK | {"samples.source": "both"})
    assert ModelRegistry(workspace).live_id() == manifest.id != manifest.rival
    general, own = (score(workspace, rows, model=model)["score"] for model in (manifest.id, manifest.rival))
    assert pc.mean(general).as_py() < 30 and pc.mean(own).as_py() == pytest.approx(100, rel=0.05)


def test_impressions_whose_watches_have_not_been_imported_yet_are_not_negatives(workspace, caplog):
    seventeen_days(workspace)
    end = MONDAY + 17 * 86_400
    rows = [
        {"event": "impression", "user_id": n % 31, "video_id": n % 20, "timestamp": end + 60 * n} for n in range(600)
    ]
    import_rows(workspace, "events", rows[:10])
    kept = len(Dataset(FeatureStore(workspace), TrainSettings(), clock.now()).shown)
    assert kept == len(range(0, 17 * 86_400, 500)) + 10
    import_rows(workspace, "events", rows[10:])
    shown = Dataset(FeatureStore(workspace), TrainSettings(), clock.now()).shown
    assert kept - 30 < len(shown) <= kept - 10 and "none has an outcome yet" in caplog.text


def test_a_ranker_of_clicks_is_judged_on_clicks_though_the_log_has_watch_times(workspace):
    seventeen_days(workspace)
    metrics = train(workspace, QUICK | {"ranker.objective": "click"}).metrics
    assert "watch_time" not in metrics
    assert metrics["clicks"]["ranker"]["predicted_over_actual"] == pytest.approx(1, abs=0.25)


def test_a_resumed_ranker_keeps_its_terms_in_place_and_refuses_what_it_cannot_take_on(workspace):
    def day(number, surfaces):
        rows = [
            {"user_id": n % 31, "video_id": n % 20, "timestamp": MONDAY + number * 86_400 + 60 * n}
            | {"surface": surfaces[n % 4], "clicked": n % 3 == 0, "watch_seconds": 9 * (n % 3 == 0)}
            for n in range(600)
        ]
        import_rows(workspace, "events", rows)

    day(0, "aaab")
    quick = {"retriever.max_rounds": 1, "retriever.pretrain": "none", "retriever.encoder.kind": "mean"}
    train(workspace, quick | {"ranker.name": "lr", "ranker.max_rounds": 1})
    day(1, "bbcc")
    with pytest.raises(NextwatchError, match=r"ranker\.weights\.like: the earlier ranker did not learn it"):
        train(workspace, {"resume": "live", "ranker.weights.like": 5})
    with pytest.raises(NextwatchError, match="m1 does not read weekend"):
        train(workspace, {"resume": "live", "segments.by": "weekend"})
    resumed = ModelRegistry(workspace).load(train(workspace, {"resume": "live"}).id)
    assert resumed.ranker.vocabularies["ranking/surface"].terms() == ["a", "b", "c"]


def test_resuming_keeps_a_segment_with_no_new_rows_and_hands_on_the_rows_that_it_held_out(workspace):
    seventeen_days(workspace)
    quick = {"retriever.max_rounds": 1, "retriever.pretrain": "none", "retriever.encoder.kind": "mean"}
    quick |= {"ranker.name": "lr", "ranker.max_rounds": 2, "ranker.batch_size": 32}
    train(workspace, quick | {"segments.by": "weekend", "segments.positives": 100})
    # A Thursday with a new video, and too few positives for a new segment. The rows that are held out are all clicked.
    rows = [
        {"user_id": n % 31, "video_id": "new" if n % 2 else n % 20, "timestamp": MONDAY + 17 * 86_400 + 200 * n}
        | {"clicked": (clicked := n % 3 == 0 or n >= 240), "watch_seconds": 6 * clicked}
        for n in range(280)
    ]
    import_rows(workspace, "events", rows)
    with mock.patch.object(resuming, "fit_ranker", wraps=resuming.fit_ranker) as passes:
        manifest = train(workspace, {"resume": "live", "segments.most": 3})
    before, after = (ModelRegistry(workspace).load(model).ranker for model in ("m1", "m2"))
    assert [own.value for own in manifest.ranker.segments] == ["0", "1"]
    assert manifest.settings["segments"] == {"by": "weekend", "positives": 100, "most": 3}

    inputs, videos = after.spec.inputs, after.vocabularies["ranking/video_id"]
    batch = {name: np.ones((1, 1), np.int32) for name in inputs.texts}
    batch[NUMBERS] = np.zeros((1, sum(inputs.numbers.values())), np.float32)
    assert after.segments[1].logits(batch) == pytest.approx(before.segments[1].logits(batch), abs=1e-5)
    assert after.segments[0].logits(batch) != pytest.approx(before.segments[0].logits(batch), abs=1e-3)
    assert np.isfinite(after.segments[1].logits(batch | {"video_id": FIRST_TERM + videos.encode(["new"])[None]})).all()

    model, task = passes.call_args.args
    assert task.training.clicked[-40:].all() and len(task.training) < 50
    saved, batch = Checkpoint.load(resuming.checkpoint_file(workspace, "m2", "ranker")), task.training.batch

    def gain(served, start):
        later = replace(served, model=model.train(replace(task, start=start, passes=0)).content, tables={})
        return (later.logits(batch) - served.logits(batch))[:, 0].mean()

    assert min(gain(after, saved), gain(after.segments[0], saved.of_segment("0"))) > 0.01
    assert gain(after.segments[0], saved.of_segment("0", as_served=True)) == pytest.approx(0, abs=1e-5)
