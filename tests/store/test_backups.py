import shutil

import pytest
from helpers import T, event

from nextwatch.serving import Recommender, audit
from nextwatch.store import backups, census, metadata
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace


def watch(workspace, user):
    return import_rows(workspace, "events", [event("watch", T, user)], live=True)


def test_a_backup_is_of_one_moment_while_others_write_and_compact(workspace, tmp_path, monkeypatch):
    watch(workspace, "a")
    workspace.log.compactor.run()
    watch(workspace, "b")
    workspace.online.materialize()

    select = type(metadata.inbox).select

    def meddling(table):
        if table is metadata.inbox:
            monkeypatch.undo()
            watch(workspace, "c")
            workspace.log.compactor.run()
        return select(table)

    monkeypatch.setattr(type(metadata.inbox), "select", meddling)
    assert backups.back_up(workspace, tmp_path / "backup").log_position == 2
    paths = [tmp_path / "backup", *(tmp_path / "backup").rglob("*")]
    assert not [path for path in paths if path.stat().st_mode & 0o077 or path.suffix in (".mdb", ".lock")]

    _, detached = backups.restore(tmp_path / "backup", tmp_path / "restored")
    assert detached == (["database", "online"] if workspace.store.database else [])
    restored = Workspace(tmp_path / "restored")
    assert (watch(restored, "b").duplicates, watch(restored, "d").accepted) == (1, 1)
    assert (census.user_ids(restored), census.user_ids(workspace)) == (["a", "b", "d"], ["a", "b", "c"])
    if workspace.store.database:
        monkeypatch.setenv("NEXTWATCH_DATABASE_URL", workspace.store.database)
        with pytest.raises(NextwatchError, match="not the one that"):
            Workspace(restored.root)


def test_a_restored_workspace_serves_and_audits(trained, tmp_path):
    with Recommender(trained) as recommender:
        recommender.recommend("u1")
    backups.back_up(trained, tmp_path / "backup")
    shutil.rmtree(trained.root)
    backups.restore(tmp_path / "backup", tmp_path / "restored")
    with Recommender(tmp_path / "restored") as recommender:
        assert len(recommender.recommend("u1", 5).items) == 5
    report = audit(Workspace(tmp_path / "restored"))
    assert (report.requests, report.mismatches) == (2, 0)


def test_nothing_is_overwritten_and_damage_is_found(tmp_path):
    workspace, backup = Workspace.create(tmp_path / "site"), tmp_path / "backup"
    backups.back_up(workspace, backup)
    for refused, reason in [
        (lambda: backups.back_up(workspace, backup), "already exists"),
        (lambda: backups.back_up(workspace, workspace.root / "backup"), "inside the workspace"),
        (lambda: backups.restore(backup, workspace.root), "already exists"),
        (lambda: backups.restore(workspace.root, tmp_path / "new"), "no readable backup"),
    ]:
        with pytest.raises(NextwatchError, match=reason):
            refused()
    for damage in (lambda path: path.write_text("x"), lambda path: path.unlink()):
        damage(backup / "feature_repo/features.py")
        with pytest.raises(NextwatchError, match=r"features\.py is missing or damaged"):
            backups.restore(backup, tmp_path / "new")
    assert {path.name for path in tmp_path.iterdir()} == {"site", "backup"}
