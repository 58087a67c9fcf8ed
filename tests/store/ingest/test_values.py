import time
from datetime import datetime

import pytest

from nextwatch.store.errors import NextwatchError

MIDNIGHT = datetime(2024, 3, 4)
HEADER = "user_id,video_id,timestamp\n"


def read(site, column, cells, **options):
    """What each cell is stored as in a video's column, or None if its row is rejected."""
    rows = [{"video_id": index, column: cell} for index, cell in enumerate(cells)]
    site.rows(rows, "videos", live=True, **options)
    stored = dict(site.stored(f"video_id, {column}", "videos"))
    return [stored.get(str(index)) for index in range(len(cells))]


def test_spellings_of_one_time(site):
    spellings = [
        "2024-03-04", "2024-03-04T00:00", "2024-03-04t00:00:00z", "2024-03-04 05:30:00+05:30",
        "2024-03-03 20:30:00 -0330", "2024/3/3 20:30 -03:30", "2024/3/4 8:00 GMT+08",
        "2024-03-04 00:00:00.000 Z", "2024-03-04 12:00 AM", "2024-03-04T00:00:00,000", "4 Mar 2024",
        "March 4, 2024", "20240304", "20240304T080000+0800",
        1709510400, 1709510400.0, 1709510400000, 1709510400000000, 1709510400000000999,
    ]  # fmt: skip
    assert dict(zip(map(repr, spellings), read(site, "published_at", spellings), strict=True)) == {
        repr(spelling): MIDNIGHT for spelling in spellings
    }


def test_fractions_of_a_second_are_kept(site):
    spellings = [
        "2024-03-04T00:00:00.123456789Z",
        "1709510400.123456",
        1709510400123456789,
        "2024/3/4 0:00:00.123456",
    ]
    assert read(site, "published_at", spellings) == [MIDNIGHT.replace(microsecond=123456)] * 4


def test_what_only_looks_like_a_time_is_rejected(site):
    cells = [
        "04-03-24", "3/4/24", "03/04/2024", "epoch", "infinity", "2024-02-30", "2024-03-04 08:00 CST",
        "08:00", "0004-03-24", 0, 45355.5, 202403040800, 20240304080000, "1.70951E+12",
        "2024-03-04 00:00:00+99",
    ]  # fmt: skip
    report = site.rows([{"video_id": "v", "published_at": cell} for cell in cells], "videos", live=True)
    assert [error.line for error in report.errors] == list(range(len(cells)))


def test_a_named_zone_applies_only_to_times_without_one(site):
    cells = ["2024-03-04 08:00", "2024/03/04 8:00", "2024-03-04T00:00Z", 1709510400]
    assert read(site, "published_at", cells, timezone="Asia/Shanghai") == [MIDNIGHT] * 4
    with pytest.raises(NextwatchError, match="no time zone Mars"):
        read(site, "published_at", cells, timezone="Mars")


def test_the_zone_of_the_process_changes_nothing(site):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "America/New_York")
            time.tzset()
            site.text(HEADER + "a,v,2024-03-04T08:00+08:00\nb,v,2024-03-04 00:00\n")
            patch.setenv("TZ", "Asia/Tokyo")
            time.tzset()
            assert site.stored("timestamp") == [MIDNIGHT] * 2
    finally:
        time.tzset()


def test_an_ambiguous_date_names_the_option_that_settles_it(site):
    with pytest.raises(NextwatchError, match=r"line 2: timestamp 03/04/2024 is ambiguous.*--date-order"):
        site.text(HEADER + "a,v,03/04/2024\n")
    site.text(HEADER + "a,v,03/04/2024\n", date_order="month-first")
    site.text(HEADER + "b,v,03/04/2024\n", date_order="day-first")
    assert site.stored("user_id, timestamp") == [("a", MIDNIGHT), ("b", datetime(2024, 4, 3))]


def test_other_dates_settle_the_order_unless_they_disagree(site):
    site.text(HEADER + "a,v,03/04/2024\nb,v,03/25/2024 1:30 PM\n")
    assert site.stored("timestamp") == [MIDNIGHT, datetime(2024, 3, 25, 13, 30)]
    with pytest.raises(NextwatchError, match="--date-order"):
        site.text(HEADER + "a,v,25/03/2024\nb,v,03/25/2024\n")


def test_numbers_are_finite_and_never_guessed(site):
    cells = ["1,234.5", "1.234,5", "1 234,5", "1.2345e3", "1,234", "inf", "1e999", "1_000", "-1", "12 s"]
    assert read(site, "duration_seconds", cells) == [1234.5] * 4 + [None] * 6


def test_a_column_with_decimal_commas_does_not_take_a_point_for_one(site):
    report = site.text("video_id;duration_seconds\na;12,5\nb;1,500\nc;1.500\n", "videos")
    assert site.stored("video_id, duration_seconds", "videos") == [("a", 12.5), ("b", 1.5)]
    assert [error.line for error in report.errors] == [4]


def test_a_position_is_whole(site):
    report = site.text("user_id,video_id,timestamp,position\nu,a,2024-03-04,2.0\nu,b,2024-03-04,1.5\n")
    assert site.stored("position") == [2]
    assert report.errors[0].reason == "position is not a whole number: 1.5"


def test_spellings_of_a_language_are_one(site):
    assert read(site, "language", ["en", "EN", " en "]) == ["en"] * 3


def test_titles_are_kept_with_composed_accents(site):
    titles = ["猫和老鼠", "=1+1", "<script>", "2.0", "Cafe\u0301"]
    assert read(site, "title", titles) == [*titles[:-1], "Caf\u00e9"]


def test_spellings_of_tags(site):
    cells = [["a", "b c"], "a|b c", "a, b c,", '{a,"b c"}', "['a', 'b c']", ["x,y", 1], [], "[HD] a"]
    assert read(site, "tags", cells) == [["a", "b c"]] * 5 + [["x,y", "1"], [], ["[HD] a"]]


def test_ids_that_are_too_long_or_were_rounded_are_rejected(site):
    ids = ["é" * 128, "é" * 129, "1.23457E+15", float(2**53), "\ud800"]
    report = site.rows([{"user_id": id_} for id_ in ids], "users", live=True)
    assert [error.line for error in report.errors] == [1, 2, 3, 4]


@pytest.mark.parametrize(("delimiter", "views"), [(",", "1,200"), (";", "1.200"), (";", "1\u00a0200,5")])
def test_an_own_column_with_separators_of_thousands_is_noted(site, delimiter, views):
    rows = [("video_id", "views", "score"), ("v", f'"{views}"', "0.125")]
    notes = site.text("\n".join(map(delimiter.join, rows)), "videos").notes
    assert [note.partition(";")[0] for note in notes if "thousands" in note] == [f"views has {views}"]
