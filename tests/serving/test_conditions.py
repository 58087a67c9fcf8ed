import numpy as np
import pyarrow as pa
import pytest
from helpers import copy_of

from nextwatch.serving.retrieval.conditions import meeting
from nextwatch.store.catalogue import Catalogue, Lists
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import import_rows, undo_import

VIDEOS = [
    {"video_id": "a", "language": "en", "tags": ["x", "y"], "rating": 5, "kids": True, "published_at": "2024-03-04"},
    {"video_id": "b", "language": "fr", "tags": ["y"], "rating": 12, "kids": False, "channel_id": "7"},
    {"video_id": "b", "topics": ["cats, dogs", "it's"], "kind": "[live] now", "title": "True"},
    {"video_id": "c", "available": False, "title": "'; drop table", "expires": "2030-01-01", "channel_id": "007"},
]


def following(workspace, catalogue=None):
    catalogue = catalogue or Catalogue(workspace.log)
    catalogue.follow(workspace.log.head())
    return catalogue


def met(catalogue, filters):
    return "".join(sorted(catalogue.ids.decode(np.flatnonzero(meeting(filters, catalogue)))))


@pytest.fixture(scope="module")
def catalogue(applied, tmp_path_factory):
    workspace = copy_of(applied, tmp_path_factory.mktemp("catalogue"))
    import_rows(workspace, "videos", VIDEOS)
    return following(workspace)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"language": " EN"}, "a"),
        ({"language": ["en", "fr"], "tags": "x"}, "a"),
        ({"language": {"not_in": ["en"]}}, "bc"),
        ({"language": []}, ""),
        ({"tags": {"in": ["y"], "not_in": ["x"]}}, "b"),
        ({"rating": {"gt": 5}}, "b"),
        ({"rating": {"gte": 5, "lt": 12}}, "a"),
        ({"rating": {"gt": "5"}}, "b"),
        ({"rating": 5.0}, "a"),
        ({"rating": "5"}, "a"),
        ({"topics": "cats, dogs"}, "b"),
        ({"topics": {"not_in": ["it's"]}}, "ac"),
        ({"kind": "[live] now"}, "b"),
        ({"title": "True"}, "b"),
        ({"kids": False}, "b"),
        ({"available": True}, "ab"),
        ({"channel_id": 7}, "b"),
        ({"video_id": {"not_in": ["a", "z"]}}, "bc"),
        ({"published_at": {"gte": "2024-03-04T08:00+08:00"}}, "a"),
        ({"expires": {"gt": "2029-01-01"}}, "c"),
        ({"title": "'; drop table"}, "c"),
    ],
)
def test_conditions(catalogue, filters, expected):
    assert met(catalogue, filters) == expected


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({'"; drop table': 1}, "The columns are video_id, "),
        ({"language": {"gt": "a"}}, "is text"),
        ({"language": {"like": "a"}}, "language is not understood"),
        ({"rating": float("nan")}, "rating is not understood"),
        ({"rating": {"lt": 10**400}}, "not a number"),
        ({"published_at": {"lt": "last week"}}, "not a time"),
    ],
)
def test_a_bad_condition_is_named(catalogue, filters, message):
    with pytest.raises(NextwatchError, match=message):
        meeting(filters, catalogue)


def test_the_catalogue_follows_edits_old_rows_and_an_undo(workspace):
    import_rows(workspace, "videos", VIDEOS)
    catalogue = following(workspace)

    def state():
        both = following(workspace, catalogue), following(workspace)
        kept, anew = ([met(one, filters) for filters in ({"language": "en"}, {"tags": "y"})] for one in both)
        assert kept == anew
        return kept

    assert state() == ["a", "ab"]
    import_rows(workspace, "videos", [{"video_id": "b", "language": "en"}, {"video_id": "a", "tags": "z"}], live=True)
    assert state() == ["ab", "b"]
    older = [{"video_id": video, "language": "de", "tags": "y", "received_at": "2020-01-01"} for video in "bc"]
    position = import_rows(workspace, "videos", older).position
    assert state() == ["ab", "bc"]
    undo_import(workspace, position)
    assert state() == ["ab", "b"]


def test_lists_keep_each_rows_latest_in_bounded_space():
    lists, latest, random = Lists(), {}, np.random.default_rng(0)
    lists.grow(9)
    for _ in range(400):
        row, tags = random.integers(9), random.choice(list("xyz"), random.integers(3)).tolist()
        lists.put(np.array([row], np.int32), pa.array([tags], pa.list_(pa.string())))
        latest[row] = tags
        assert lists.among(["x"], 9).tolist() == ["x" in latest.get(row, []) for row in range(9)]
    assert len(lists._pieces) <= 128
