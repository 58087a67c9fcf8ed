from dataclasses import replace

import pytest

from nextwatch.store import backups, clock, erasure
from nextwatch.store.errors import NextwatchError
from nextwatch.store.experiments import entries
from nextwatch.store.experiments.design import Arm
from nextwatch.store.experiments.entries import Entry
from nextwatch.store.experiments.registry import ExperimentRegistry
from nextwatch.store.features import registry
from nextwatch.store.models.registry import ModelRegistry
from nextwatch.store.workspace import Workspace

A, B = Arm(name="a"), Arm(name="b", model="m2")


@pytest.fixture
def models(trained):
    models = ModelRegistry(trained)
    for _ in range(3):
        models.register(models.load())
    return models


def test_an_experiment_from_start_to_stop(trained, models):
    experiments = ExperimentRegistry(trained)
    started = experiments.start("e", [A, B])
    assert started.models == ["m1", "m2"] and experiments.running() == started
    with pytest.raises(NextwatchError, match="e is still running"):
        experiments.start("f", [A, B])
    with pytest.raises(NextwatchError, match="e is running"):
        models.retire()

    refreshed = experiments.replace_model("e", "b", "m3")
    assert (refreshed.salt, refreshed.arms[1].model, refreshed.arms[1].earlier_models) == (started.salt, "m3", ("m2",))
    assert models.prune(0).models == ["m2", "m4"]

    assert experiments.stop(promote="b").stopped_at and experiments.running() is None and models.live_id() == "m3"
    with pytest.raises(NextwatchError, match="has stopped already"):
        experiments.replace_model("e", "b", "m1")
    with pytest.raises(NextwatchError, match="'e' already"):
        experiments.start("e", [A, Arm(name="b")])
    assert experiments.start("f", [A, Arm(name="b")]).salt != started.salt
    assert [experiment.name for experiment in experiments.all()] == ["e", "f"]


def test_what_cannot_be_served_is_refused(trained):
    experiments, own = ExperimentRegistry(trained), Arm(name="own", model="own")
    for cause, arms in {
        "from 2 to 8 arms": [A],
        "a name of its own": [A, A],
        "no model 'm2'": [A, B],
        "Only one arm": [own, Arm(name="b", model="own")],
        "takes no settings": [A, own.model_copy(update={"settings": {"candidates": 5}})],
    }.items():
        with pytest.raises(NextwatchError, match=cause):
            experiments.start("e", arms)
    assert experiments.all() == []


def test_the_features_of_an_arms_model_cannot_change(trained, models):
    current, whole = registry.current(trained.database), models.load()
    retrieval_only = replace(whole, ranker=None, manifest=whole.manifest.model_copy(update={"ranker": None}))
    models.promote(models.register(retrieval_only).id)
    changed = type(current).model_validate_json(current.model_dump_json().replace('"impression"', '"shown"'))
    models.protect_live(changed)
    ExperimentRegistry(trained).start("e", [A, B])
    with pytest.raises(NextwatchError, match=r"m2, in the running experiment, reads .*impression_count"):
        models.protect_live(changed)


def test_the_earliest_entry_stands_is_backed_up_and_is_erased(workspace, tmp_path):
    now = clock.now()

    def entered(workspace):
        return {row["user_id"]: row["entered_at"] for row in entries.read(workspace.database, "e", 2 * now).to_pylist()}

    for time in now - 5, now - 9, now - 7:
        entries.add(workspace, [Entry("e", user, "a", time) for user in ("ann-to-erase", "'; bob")])
    backups.back_up(workspace, tmp_path / "backup")
    backups.restore(tmp_path / "backup", tmp_path / "restored")
    assert entered(Workspace(tmp_path / "restored")) == {"ann-to-erase": now - 9, "'; bob": now - 9}

    erasure.erase(workspace, ["ann-to-erase"])
    # From a server that had not written it yet.
    entries.add(workspace, [Entry("e", "ann-to-erase", "a", now)])
    assert entered(workspace) == {"'; bob": now - 9}
    assert not [path for path in workspace.root.rglob("*") if path.is_file() and b"ann-to-erase" in path.read_bytes()]


def test_an_id_that_postgresql_cannot_hold_stops_neither_other_entries_nor_an_erasure(on_servers):
    entries.add(on_servers, [Entry("e", user, "a", 1) for user in ("a\0b", "ann", "bob")])
    erasure.erase(on_servers, ["a\0b", "bob"])
    assert entries.read(on_servers.database, "e", 1)["user_id"].to_pylist() == ["ann"]
