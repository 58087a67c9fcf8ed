import pytest

from nextwatch.store import duck
from nextwatch.store.features import columns
from nextwatch.store.features.spelling import respelled, spelled
from nextwatch.store.ingest import import_rows, read_pairs
from nextwatch.store.workspace import Workspace


@pytest.mark.parametrize("name", ["user_id", "surface", "is_tv"])
def test_a_request_spells_a_text_as_importing_does(name):
    values = [" Home ", True, False, "TRUE", 42, 42.0, "42.0", "007", "1.50", "cafe\u0301", "a b"]
    imported = read_pairs(duck.connect(), [{"user_id": "u", "video_id": "v", name: value} for value in values])
    assert respelled(name, columns.from_values(name, values, "text")).decode().tolist() == imported[name].to_pylist()


def test_a_filter_spells_a_text_as_the_catalogue_holds_it(tmp_path):
    names, values = ["channel_id", "language", "title", "studio"], [" True", "2.0", "Espan\u0303ol"]
    log = (workspace := Workspace.create(tmp_path)).log
    import_rows(workspace, "videos", [{"video_id": n, **dict.fromkeys(names, text)} for n, text in enumerate(values)])
    db = duck.connect()
    stored = duck.table(db, f"FROM {log.scan(db, 'videos', log.head())} ORDER BY video_id")
    assert stored["language"].to_pylist() == ["true", "2", "espa\u00f1ol"]
    for name in names:
        assert [spelled(name, text, "videos") for text in values] == stored[name].to_pylist()
