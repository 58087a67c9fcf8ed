from dataclasses import replace

import numpy as np

from nextwatch import training
from nextwatch.serving import Recommender
from nextwatch.simulator import Driver, InProcess, LoggingPolicy
from nextwatch.store.clock import DAY
from nextwatch.store.feature_store import FeatureStore
from nextwatch.training.checkpoints import Checkpoint
from nextwatch.training.refreshing import refresher, stages
from nextwatch.training.refreshing.judging import Recent
from nextwatch.training.refreshing.settings import DailySettings
from nextwatch.training.resuming import checkpoint_file

SMALL = {"ranker.name": "lr", "ranker.max_rounds": 2, "split.test": 0}
ANY = {"retriever_margin": 1, "ranker_margin": 1}


def test_incremental_training_goes_on_from_the_judged_model_in_both_stages(world, unchecked):
    settings = SMALL | {"retriever.max_rounds": 1, "retriever.pretrain": "none", "retriever.content": False}
    training.train(world.workspace, settings, promote=True)
    refreshes = []
    for catch_up in (True, False):
        world.pass_day()
        refreshes += world.daily(ANY | {"method": "incremental", "catch_up": catch_up}).refreshes
    # m3 has caught up on the rows that m4's ranker learns from, so m2 must score them.
    assert [(r.candidate, r.new) for r in refreshes] == [("m2", "m3"), ("m4", "m4")]
    assert world.models.manifest("m4").settings["resume"] == "m2"
    assert [gap.measure for gap in refreshes[1].gaps] == ["ndcg@100", "xauc", "rmse"]
    card, xauc = world.models.manifest("m3").card, refreshes[0].gaps[1]
    assert (card.fit["xauc"].value, sum(part.rows for part in card.calibration)) == (xauc.new, xauc.rows)
    first, same, later = (
        np.concatenate([w.ravel() for name, w in saved.weights.items() if not name.startswith("table.")])
        for saved in (Checkpoint.load(checkpoint_file(world.workspace, m, "ranker")) for m in ("m2", "m3", "m4"))
    )
    assert (first == same).all() and (first != later).any() and np.corrcoef(first, later)[0, 1] > 0.9

    resumed = training.train(world.workspace, {"resume": "live"})
    assert resumed.metrics["watch_time"]["ranker"]["xauc"] > 0.5 and resumed.metrics["next_watch"]

    live, recent = world.models.load(), Recent(FeatureStore(world.workspace), DailySettings(), world.run.now)
    spec = live.ranker.spec.model_copy(update={"offset": live.ranker.spec.offset + np.log(1000)})
    gaps, _ = recent.compare(live, replace(live, ranker=replace(live.ranker, spec=spec)), world.run.now - DAY)
    assert [gap.measure for gap in gaps if gap.is_worse] == ["rmse"]


def test_a_kind_of_model_goes_through_the_four_stages(world, unchecked):
    settings = {"catch_up": False, "retriever_margin": 1, "rebirth": {"positives": 100, "days": 1, "coverage": 0.3}}
    options = DailySettings.parse(settings)

    def standing(days_ago=0):
        recent = Recent(FeatureStore(world.workspace), options, world.run.now)
        return stages.standing(recent, world.models.load(), [], world.run.now - days_ago * DAY, options.rebirth)

    with Recommender(world.workspace, {"candidates": 30}) as recommender:
        driver = Driver(world.run, InProcess(recommender, world.workspace), step=DAY, related=False)
        ours = driver.advance(world.run.now + DAY).truth["model"].drop_null()
    assert standing(days_ago=1).stage == "start"
    stage, own, _ = standing()
    assert (stage, own.impressions, own.days, own.is_enough) == ("accumulate", len(ours), 1, True)

    world.run.policy = LoggingPolicy(world.run.site, np.random.default_rng(0))
    world.pass_day()
    (refresh,) = world.daily(settings).refreshes
    samples = world.models.manifest(refresh.new).settings["samples"]
    assert (refresh.stage, samples["source"], samples["own"], standing().stage) == ("reborn", "own", ["m1"], "grow")
    # Once its own rows have left the window, it goes back to everyone's.
    world.run.now += 20 * DAY
    assert standing().stage == "start"


def test_a_model_that_recorded_down_sampling_and_learned_from_no_impressions_is_renewed_without_it(world):
    model = world.models.manifest("m1")
    model = model.model_copy(update={"settings": model.settings | {"samples": {"keep_negatives": 0.1}}})
    assert refresher._as_trained(model, {}, world.run.now).samples.keep_negatives == 1
