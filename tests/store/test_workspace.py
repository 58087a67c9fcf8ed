import shutil

import pytest

from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace


def test_another_folder_is_refused_and_left_untouched(tmp_path):
    with pytest.raises(NextwatchError, match="nextwatch init DIR"):
        Workspace(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_creating_never_overwrites(workspace):
    with pytest.raises(NextwatchError, match="already has"):
        Workspace.create(workspace.root)


def test_the_online_store_needs_applied_features(tmp_path):
    with pytest.raises(NextwatchError, match="Run `feast apply`"):
        Workspace.create(tmp_path).online.materialize()


def test_a_copy_goes_its_own_way(tmp_path, applied):
    workspace = Workspace(shutil.copytree(applied, tmp_path / "original"))
    import_rows(workspace, "users", [{"user_id": "a"}])
    workspace.online.materialize()
    copy = Workspace(shutil.copytree(workspace.root, tmp_path / "copy"))
    import_rows(copy, "users", [{"user_id": "b"}])
    assert (workspace.log.head(), workspace.online.head().position) == (1, 1)
    assert (copy.log.head(), copy.online.head().position) == (2, 2)


def test_settings_come_from_the_file_with_overrides_on_top(workspace):
    (workspace.root / "nextwatch.toml").write_text("[train]\nseed = 1\n[train.ranker]\nname = 'fm'\n")
    assert workspace.settings("train", {"ranker.name": "lr"}) == {"seed": 1, "ranker": {"name": "lr"}}
