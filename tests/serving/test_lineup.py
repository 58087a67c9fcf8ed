import math
from dataclasses import replace
from unittest import mock

import pytest

from nextwatch.serving import Recommender, audit, experiments
from nextwatch.serving.experiments import Arm
from nextwatch.serving.live import LiveModel
from nextwatch.store import clock, served
from nextwatch.store.errors import NextwatchError, Unavailable
from nextwatch.store.experiments import entries
from nextwatch.store.experiments.registry import ExperimentRegistry
from nextwatch.store.models.registry import ModelRegistry

USERS = [f"u{number}" for number in range(1, 13)]


@pytest.fixture
def server(trained):
    with Recommender(trained, {"deadline_ms": 60_000, "selection.max_per_channel": 0}, degrade=True) as recommender:
        yield recommender


def unranked_model(workspace):
    models = ModelRegistry(workspace)
    bundle = models.load()
    return models.register(
        replace(bundle, ranker=None, manifest=bundle.manifest.model_copy(update={"ranker": None}))
    ).id


def start(workspace, *arms, **options):
    """Returns a user of each arm."""
    experiment = experiments.start(workspace, "e", arms, salt="s", **options)
    return [next(user for user in USERS if experiment.arm_of(user) == arm) for arm in experiment.arms]


def entered(workspace):
    return {row["user_id"]: row["arm"] for row in entries.read(workspace.database, "e", clock.NEVER).to_pylist()}


def test_a_server_follows_a_start_a_new_model_and_a_stop_and_logs_each_arm(server, trained):
    def answers():
        server.refresh()
        return [(answer.experiment, answer.arm, answer.model) for answer in map(server.recommend, users)]

    users = start(trained, Arm(name="a"), Arm(name="b", model=unranked_model(trained)))
    assert answers() == [("e", "a", "m1"), ("e", "b", "m2")]
    assert server.recommend(users[1]).items[0].expected_watch_seconds is None
    assert server.related("v1").arm is None

    ExperimentRegistry(trained).replace_model("e", "b", unranked_model(trained))
    assert answers() == [("e", "a", "m1"), ("e", "b", "m3")]
    experiments.stop(trained)
    assert answers() == [(None, None, "m1")] * 2
    assert [model.id for model in server._state.lineup.models] == ["m1"]

    server.close()
    logged = served.requests(trained, 0, clock.now() + clock.DAY).to_pylist()
    assert {(row["arm"], row["model"]) for row in logged} == {("a", "m1"), ("b", "m2"), ("b", "m3"), (None, "m1")}
    assert entered(trained) == dict(zip(users, "ab", strict=True))
    report = audit(trained)
    assert (report.requests, report.mismatches) == (8, 0)


def test_an_arms_settings_are_laid_over_the_servers(server, trained):
    for key, cause in {"selection.diversty": "no such setting", "log_days": "cannot differ by arm"}.items():
        with pytest.raises(NextwatchError, match=cause):
            start(trained, Arm(name="a"), Arm(name="b", settings={key: 1}))
    users = start(trained, Arm(name="a"), Arm(name="b", settings={"related_candidates": 7, "selection.novelty": 1}))
    server.refresh()
    funnels = [server.related("v1", 2, user_id=user, explain=True).funnel for user in users]
    assert [stage.kept for funnel in funnels for stage in funnel if stage.stage == "quotas"] == [40, 7]
    assert server._state.lineup.route(users[1], has_own=False).settings.selection.max_per_channel == 0


def test_only_a_caller_that_has_its_own_recommender_is_told_to_use_it_or_counted(server, trained):
    theirs, ours = start(trained, Arm(name="theirs", model="own"), Arm(name="ours"))
    server.refresh()
    for user in theirs, ours:
        answer = server.recommend(user)
        assert (answer.arm, answer.use_own, len(answer.items)) == (None, False, 10)
    assert [server.look(user, 3, {})[0].arm for user in (theirs, ours)] == ["theirs", "ours"]
    server.refresh()
    assert entered(trained) == {}

    for answer in server.recommend(theirs, has_own=True), server.rank(theirs, ["v1"], has_own=True):
        assert {"arm": "theirs", "use_own": True, "model": None, "items": []}.items() <= answer.to_dict().items()
    # A call that fails still counts its user, as it would have in the other arm.
    with pytest.raises(NextwatchError, match="not request context"):
        server.recommend(ours, has_own=True, colour="red")
    with mock.patch.object(entries, "add", side_effect=Unavailable("It is down.")):
        server.refresh()
    server.refresh()
    assert entered(trained) == {theirs: "theirs", ours: "ours"}


def test_an_experiment_is_served_whole_or_not_at_all(server, trained):
    second, third = unranked_model(trained), unranked_model(trained)
    predict = LiveModel.predict

    def spoiled(live, *arguments, **options):
        own = predict(live, *arguments, **options)
        return replace(own, score=own.score * math.nan) if live.bundle.manifest.id == second else own

    with mock.patch.object(LiveModel, "predict", spoiled):
        users = start(trained, Arm(name="a"), Arm(name="b", model=second))
        server.refresh()
        assert [server.recommend(user).arm for user in users] == [None, None]
        assert "not numbers" in server.health().model_error
        with pytest.raises(NextwatchError, match="m2 cannot be served"):
            Recommender(trained)

        for model, error in (third, False), (second, True):
            ExperimentRegistry(trained).replace_model("e", "b", model)
            server.refresh()
            assert (server.recommend(users[1]).model, bool(server.health().model_error)) == (third, error)


def test_a_server_runs_its_model_as_it_starts_and_not_at_each_refresh(trained):
    counting = mock.patch.object(LiveModel, "predict", autospec=True, side_effect=LiveModel.predict)
    with counting as predict, Recommender(trained, degrade=True) as server:
        server.refresh()
    # Once to check it, and once to warm it.
    assert predict.call_count == 2
