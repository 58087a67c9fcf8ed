from datetime import datetime, timedelta

import pytest

from nextwatch.store import clock, metadata

JAN, FEB, MAR = (datetime(2024, month, 1) for month in (1, 2, 3))
READERS_ORDER = "video_id, received_at NULLS FIRST, _position, _sequence"


def add(site, *rows, live=False):
    """Import (channel, received_at) rows of one video, a day after the last import."""
    site.now += timedelta(days=1)
    videos = [{"video_id": "v", "channel_id": channel, "received_at": when} for channel, when in rows]
    return site.counts(site.rows(videos, "videos", live))


def history(site):
    return site.stored("channel_id, received_at", "videos", READERS_ORDER)


def test_a_first_row_holds_from_the_beginning_and_a_later_one_from_its_commit(site):
    add(site, ("a", None))
    add(site, ("b", None))
    assert history(site) == [("a", None), ("b", site.now)]


def test_a_given_time_is_kept_but_never_past_the_commit(site):
    add(site, ("a", JAN), ("b", datetime(2030, 1, 1)))
    assert history(site) == [("a", JAN), ("b", site.now)]


def test_live_rows_ignore_their_time(site):
    add(site, ("a", FEB), ("b", JAN), live=True)
    assert history(site) == [("a", None), ("b", site.now)]


def test_rows_dated_after_the_first_request_take_effect_at_commit_in_date_order(site):
    metadata.set_fact(site.workspace.database, "first_request_at", str(clock.to_micros(JAN)))
    rows = ("c", MAR), ("b", FEB), ("a", JAN)
    add(site, *rows)
    assert history(site) == [("a", JAN), ("b", site.now), ("c", site.now)]
    assert add(site, *rows) == (0, 3, 0)


def test_partial_rows_are_stored_and_those_that_change_nothing_are_duplicates(site):
    site.rows([{"video_id": "v", "title": "A", "tags": ["x"]}, {"video_id": "bare"}], "videos")
    assert site.rows([{"video_id": "v", "mood": "calm"}], "videos").accepted == 1
    repeats = [
        {"video_id": "v", "title": "A", "mood": "calm"},
        {"video_id": "v", "tags": "x"},
        {"video_id": "bare"},
    ]
    assert site.counts(site.rows(repeats, "videos")) == (0, 3, 0)
    assert site.stored("video_id, title, mood", "videos", READERS_ORDER) == [
        ("bare", None, None),
        ("v", "A", None),
        ("v", None, "calm"),
    ]


def test_a_value_can_return_to_what_it_was(site):
    assert [add(site, (channel, None)) for channel in "aba"] == [(1, 0, 0)] * 3


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize(
    ("rows", "last"),
    [
        ([("a", None), ("a", None)], "a"),
        ([("a", None), ("b", None), ("c", None)], "c"),
        ([("a", None), ("b", None), ("a", None)], "a"),
        ([("b", FEB), ("a", JAN), ("c", FEB)], "c"),
        ([("a", JAN), ("b", None)], "b"),
    ],
)
def test_a_second_import_accepts_nothing(site, rows, last, known):
    if known:
        add(site, ("z", None))
    add(site, *rows)
    assert add(site, *rows) == (0, len(rows), 0)
    assert history(site)[-1][0] == last


def test_a_history_with_an_undated_opening_row_is_not_undone_by_a_second_import(site):
    add(site, ("a", None), ("b", FEB))
    assert add(site, ("a", None), ("b", FEB)) == (0, 2, 0)


def test_dated_snapshots_may_come_in_any_order(site):
    for row in ("a", JAN), ("a", MAR), ("b", FEB):
        add(site, row)
    assert history(site) == [("a", JAN), ("b", FEB), ("a", MAR)]
