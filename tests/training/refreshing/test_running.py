import json
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow.compute as pc
import pytest

from nextwatch import training
from nextwatch.cli.main import main
from nextwatch.store import runs
from nextwatch.store.clock import DAY
from nextwatch.store.experiments.design import Arm
from nextwatch.store.experiments.registry import ExperimentRegistry
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.columns import REQUEST_TIME, times
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import undo_import
from nextwatch.store.runs import CheckedDay, Exit
from nextwatch.training import pipeline
from nextwatch.training.dataset import Dataset
from nextwatch.training.refreshing import days
from nextwatch.training.refreshing.refresher import Refresher
from nextwatch.training.settings import TrainSettings


@pytest.fixture
def command(world, capsys, monkeypatch):
    monkeypatch.delenv("NEXTWATCH_DEBUG", raising=False)
    monkeypatch.setattr("nextwatch.cli.output.show_progress", lambda: None)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["nextwatch", "-C", str(world.workspace.root), "daily", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, capsys.readouterr().out

    return command


def in_milliseconds(events):
    place = events.schema.get_field_index("watch_seconds")
    return events.set_column(place, "watch_seconds", pc.multiply(events["watch_seconds"], 1000))


def test_a_day_has_one_run_and_a_model_left_too_long_sounds_the_alarm(world, command, unchecked):
    assert [world.daily().outcome for _ in range(2)] == ["waiting"] * 2
    day = world.pass_day()
    status, text = command()
    assert status == 0 and "m3 replaces m1" in text and "ndcg@100" in text
    (run,) = runs.recent(world.workspace, 1)
    assert (run.day, run.refreshes[0].candidate, len(runs.recent(world.workspace))) == (day, "m2", 1)
    # The candidate has seen nothing of the day that judged it, and what is served has seen most of it.
    candidate, live = (days.learned_until(world.workspace.log, world.models.manifest(m)) for m in ("m2", "m3"))
    assert candidate <= days.start(day) and 0.6 < (live - days.start(day)) / DAY < 0.95

    world.models.rollback()
    status, text = command("--json")
    assert (status, *map(json.loads(text).get, ["is_repeat", "promoted", "model"])) == (0, True, False, "m1")
    assert len(world.models.manifests()) == 3
    world.run.now += 3 * DAY
    assert command()[0] == Exit.STALE


def test_a_second_run_beside_the_first_does_nothing(world, command):
    statuses = []
    with runs.alone(world.workspace):
        other = threading.Thread(target=lambda: statuses.append(command()[0]))
        other.start()
        other.join()
    assert statuses == [Exit.BUSY] and not runs.recent(world.workspace)


def test_a_run_that_was_killed_is_finished_without_training_again(world, unchecked, monkeypatch):
    world.pass_day()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Refresher, "_serve", lambda self: (_ for _ in ()).throw(KeyboardInterrupt))
        world.daily()
    (failed,) = runs.recent(world.workspace)
    assert (failed.outcome, world.models.live_id()) == ("failed", "m1")
    runs.save(world.workspace, failed.model_copy(update={"outcome": "running"}))

    monkeypatch.delattr(pipeline, "make_bundle")
    assert (world.daily().outcome, world.models.live_id()) == ("promoted", "m3")
    assert [run.outcome for run in runs.recent(world.workspace)] == ["promoted", "failed"]


def test_a_corrupted_day_is_refused_and_left_out_of_later_training_until_it_is_trusted(world):
    def learned_days():
        data = Dataset(FeatureStore(world.workspace), TrainSettings(), world.run.now)
        return {days.of(time) for rows in (data.watches, data.shown) for time in rows.times.tolist()}

    bad = world.pass_day(in_milliseconds)
    run = world.daily()
    assert (run.outcome, run.exit_code, run.set_aside, world.models.live_id()) == ("refused", Exit.DATA, (bad,), "m1")
    assert "watch_past_length" in run.reason and "user '" not in run.model_dump_json()
    assert world.daily().exit_code == Exit.DATA

    good = world.pass_day()
    run = world.daily({"catch_up": False})
    assert (run.outcome, run.exit_code, run.set_aside) == ("promoted", Exit.OK, (bad,))
    assert {bad, good} & learned_days() == {good}
    world.daily({"catch_up": False}, trust=[bad], skip=[good])
    assert {bad, good} & learned_days() == {bad}


def test_the_remedy_for_a_corrupted_day_takes_it_out_of_the_features(world):
    sound, store = [], FeatureStore(world.workspace)
    world.pass_day(lambda events: sound.append(events) or in_milliseconds(events))
    rows = {"user_id": Texts.of(sound[0]["user_id"].unique().to_pylist()), REQUEST_TIME: times(world.run.now + DAY)}

    def longest_mean():
        plan = store.plan(store.definitions(), ["user_mean_seconds"])
        return np.nanmax(store.join(plan, rows, None, world.workspace.log.head())["user_mean_seconds"])

    assert "`nextwatch undo NUMBER`" in world.daily().reason
    spoiled = longest_mean()
    undo_import(world.workspace, world.workspace.log.imports()[-1].position)
    world.send(sound[0])
    run = world.daily({"catch_up": False}, again=True)
    assert (run.outcome, run.set_aside) == ("promoted", ()) and longest_mean() < spoiled / 100


def test_a_day_that_ended_before_most_of_it_was_imported_is_checked_again(world):
    late = []

    def first_hours(events):
        late.append(events.slice(len(events) // 3))
        return events.slice(0, len(events) // 3)

    day = world.pass_day(first_hours)
    assert world.daily({"catch_up": False}).set_aside == ()
    world.send(in_milliseconds(late[0]))
    assert [(run.outcome, run.set_aside, run.is_repeat) for run in (world.daily(), world.daily())] == [
        ("refused", (day,), False),
        ("refused", (day,), True),
    ]


def test_again_checks_a_repaired_day_after_a_promotion_and_a_later_rollback_stands(world, monkeypatch):
    def screen(workspace, day, set_aside):
        return CheckedDay(day=day, findings=(), is_set_aside=day in bad)

    monkeypatch.setattr("nextwatch.training.refreshing.screening.screen", screen)
    bad = (world.pass_day(),)
    world.pass_day()
    assert (world.daily().set_aside, world.models.live_id()) == (bad, "m3")
    assert world.daily(again=True).exit_code == Exit.DATA
    bad = ()
    run = world.daily(again=True)
    assert (run.outcome, run.exit_code, runs.set_aside(world.workspace)) == ("waiting", Exit.OK, ())
    world.models.rollback()
    assert (world.daily().is_repeat, world.models.live_id()) == (True, "m1")


def test_a_mismatch_in_the_audit_stops_the_run(world, unchecked):
    world.pass_day()
    run = world.daily(audit=lambda workspace, since: SimpleNamespace(requests=1, values=9, mismatches=2))
    assert (run.outcome, run.exit_code, run.set_aside, len(world.models.manifests())) == ("refused", Exit.DATA, (), 1)


def test_a_worse_candidate_is_kept_out_and_pruned_but_the_users_models_stay(world, unchecked, monkeypatch):
    def backwards(store, options, until):
        bundle = store.models.load("m1")
        videos = replace(bundle.retriever.videos, vectors=-bundle.retriever.videos.vectors)
        return replace(bundle, retriever=replace(bundle.retriever, videos=videos)), {}

    world.models.register(world.models.load())
    monkeypatch.setattr(pipeline, "make_bundle", backwards)
    world.pass_day()
    run = world.daily({"keep_models": 0})
    assert (run.outcome, run.exit_code, run.reason) == (
        "kept",
        0,
        "m1 stays. m3 was worse in the retriever's ndcg@100.",
    )
    assert [model.id for model in world.models.manifests()] == ["m1", "m2"] and run.freed_bytes > 0


def test_each_arm_is_refreshed_as_itself_whatever_becomes_of_another(world, unchecked, monkeypatch):
    alone = {"retriever.name": "popular", "ranker.name": "none"}
    training.train(world.workspace, alone | {"retriever.half_life": 0.2, "samples.skip_days": ["2024-10-05"]})
    experiments = ExperimentRegistry(world.workspace)
    experiments.start("x", [Arm(name="a"), Arm(name="b", model="m2"), Arm(name="theirs", model="own")])
    world.pass_day()

    def failing_for_a(store, options, until, make=pipeline.make_bundle):
        if options.retriever["half_life"] == 0.1:
            raise OSError("The disk is full.")
        return make(store, options, until)

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "make_bundle", failing_for_a)
        run = world.daily({"catch_up": False})
    assert (run.exit_code, [refresh.outcome for refresh in run.refreshes]) == (Exit.FAILED, ["failed", "promoted"])
    assert world.daily({"catch_up": False}).exit_code == Exit.OK
    assert [arm.model for arm in experiments.running().arms] == ["m4", "m3", "own"] and world.models.live_id() == "m4"
    assert [world.models.manifest(model).settings["retriever"]["half_life"] for model in ("m4", "m3")] == [0.1, 0.2]
    assert world.models.manifest("m3").settings["samples"]["skip_days"] == ["2024-10-05"]


def test_with_no_live_model_it_trains_the_first(world, unchecked):
    world.models.retire()
    settings = '[train]\nretriever.name = "popular"\nranker.name = "none"\nresume = "live"'
    (world.workspace.root / "nextwatch.toml").write_text(settings)
    assert (world.daily().reason, world.models.live_id()) == ("m2 is the first model.", "m2")
