from datetime import datetime

import pytest

from nextwatch.store import duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import ImportOptions, read_pairs


def test_pairs_keep_their_order_and_repeats(site):
    path = site.write("pairs.csv", "Page,userId,clip,ts\nhome,c,007,2030-01-01\n,a,1.0,\nhome,c,007,2030-01-01\n")
    pairs = read_pairs(duck.connect(), path, ImportOptions(mapping=("video_id=clip", "surface=Page")))
    assert pairs.column_names == ["user_id", "video_id", "timestamp", "surface"]
    repeated = ("c", "007", datetime(2030, 1, 1), "home")
    assert [tuple(row.values()) for row in pairs.to_pylist()] == [repeated, ("a", "1", None, None), repeated]


def test_pairs_need_neither_times_nor_all_of_a_formats_columns():
    db = duck.connect()
    pairs = read_pairs(db, [{"user_id": 1, "video_id": 2, "tab": 4}], ImportOptions(format="kuairand"))
    assert pairs.to_pylist() == [{"user_id": "1", "video_id": "2", "timestamp": None, "surface": "4"}]
    assert read_pairs(db, []).schema == pairs.drop_columns("surface").schema


def test_a_bad_pair_is_an_error_with_its_line(site):
    with pytest.raises(NextwatchError, match="line 3: video_id is missing"):
        read_pairs(duck.connect(), site.write("pairs.csv", "user_id,video_id\na,1\nb,\n"))
