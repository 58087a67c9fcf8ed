import pytest

from nextwatch.store import duck
from nextwatch.store.features import columns
from nextwatch.store.features.spelling import respelled
from nextwatch.store.ingest import read_pairs


@pytest.mark.parametrize("name", ["user_id", "surface", "is_tv"])
def test_a_request_spells_a_text_as_importing_does(name):
    values = [" Home ", True, False, "TRUE", 42, 42.0, "42.0", "007", "1.50", "cafe\u0301", "a b"]
    imported = read_pairs(duck.connect(), [{"user_id": "u", "video_id": "v", name: value} for value in values])
    assert respelled(name, columns.from_values(name, values, "text")).decode().tolist() == imported[name].to_pylist()
