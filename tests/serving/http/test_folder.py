from nextwatch.serving.http import folder


def test_only_the_folders_of_killed_servers_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_PARENT", tmp_path)
    killed, starting = tmp_path / "nextwatch-server-a", tmp_path / "nextwatch-server-b"
    killed.mkdir(), starting.mkdir(), (killed / folder.SOCKET).touch()
    with folder.made() as running:
        (running / folder.SOCKET).touch()
        with folder.made() as new:
            assert set(tmp_path.iterdir()) == {starting, running, new}
            assert new.stat().st_mode & 0o777 == 0o700
    assert list(tmp_path.iterdir()) == [starting]
