import os
from datetime import datetime
from pathlib import Path

import pytest

from nextwatch.store.errors import NextwatchError

KUAIRAND_LOG = "user_id,video_id,time_ms,is_click,play_time_ms,tab\n1,2,1709510400000,1,1500,4\n"


def test_columns_units_and_event_names_are_mapped(site):
    report = site.text(
        "Who,clip,at,kind,play_ms,timestamp\nu,v,86400,Video_Play,1500,x\nu,v,86400,Share,,y\n",
        mapping=(
            "user_id=Who",
            "video_id=clip",
            "timestamp=at:s",
            "event=kind",
            "watch_seconds=play_ms:ms",
            "event:watch=video_play",
        ),
    )
    assert site.stored("event, timestamp, watch_seconds, original_timestamp") == [
        ("share", datetime(1970, 1, 2), None, "y"),
        ("watch", datetime(1970, 1, 2), 1.5, "x"),
    ]
    assert "read Who as user_id" in report.notes
    assert any("event share" in note for note in report.notes)


def test_a_missing_column_lists_those_found_and_the_remedy(site):
    with pytest.raises(NextwatchError, match=r"columns are: userId, clip, ts\. .*--map video_id=COLUMN"):
        site.text("userId,clip,ts\nu,v,1709510400\n")


def test_a_common_name_is_not_taken_when_there_are_two(site):
    with pytest.raises(NextwatchError, match="--map video_id=COLUMN"):
        site.text("user_id,item_id,content_id,ts\nu,a,b,1709510400\n")
    site.text("user_id,item_id,video_id,ts\nu,a,b,1709510400\n")
    assert site.stored("video_id, item_id") == [("b", "a")]


def test_two_spellings_of_a_name_must_agree(site):
    report = site.rows([{"userId": 1}, {"user_id": 2}, {"userId": 3, "user_id": 4}], "users")
    assert site.stored("user_id", "users") == ["1", "2"]
    assert "given twice" in report.errors[0].reason


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("video_id", "not OURS=THEIRS"),
        ("surface=page", "no column page"),
        ("watch_seconds=play_time_ms:hours", "the units are ns, us, ms, s, min"),
        ("surface=tab:ms", "not a time or a duration"),
    ],
)
def test_a_wrong_mapping_is_explained(site, entry, message):
    with pytest.raises(NextwatchError, match=message):
        site.text(KUAIRAND_LOG, mapping=(entry,))


def test_milliseconds_as_seconds_are_questioned_by_the_videos_lengths(site):
    log = "user_id,video_id,timestamp,play\nu,v,2024-03-04,45000\nu,v,2024-03-05,9000\n"
    site.rows([{"video_id": "v", "duration_seconds": 60}], "videos")
    with pytest.raises(NextwatchError, match=r"--map watch_seconds=play:ms.*--map watch_seconds=play:s"):
        site.text(log, mapping=("watch_seconds=play",))
    site.text(log, mapping=("watch_seconds=play:ms",))
    site.text(log, mapping=("watch_seconds=play:s",))
    site.text(log.replace("000", "0"), mapping=("watch_seconds=play",))
    assert site.stored("watch_seconds") == [9, 45, 90, 450, 9000, 45000]


def test_long_watches_of_unknown_videos_get_a_note(site):
    report = site.text("user_id,video_id,timestamp,watch_seconds\nu,v,2024-03-04,45000\n")
    assert "--map watch_seconds=watch_seconds:ms" in report.notes[0]


def test_kuairand_is_a_mapping(site):
    videos = 'video_id,author_id,upload_dt,video_duration,tag\n1,9,2022-04-10,0.0,\n2,9,2022-04-10,8500.0,"3,4"\n'
    site.text(videos, "videos", format="kuairand")
    site.text(KUAIRAND_LOG, format="kuairand")
    assert site.stored("channel_id, duration_seconds, tags", "videos") == [
        ("9", 8.5, ["3", "4"]),
        ("9", None, None),
    ]
    assert site.stored("event, clicked, watch_seconds, surface") == [("impression", True, 1.5, "4")]


def test_movielens_ratings_are_watches_and_its_other_files_are_refused(site):
    site.text("userId,movieId,rating,timestamp\n1,31,2.5,1260759144\n", format="movielens")
    assert site.stored("event, watch_seconds, rating") == [("watch", None, "2.5")]
    with pytest.raises(NextwatchError, match=r"no column rating.*ratings.csv as events"):
        site.text("userId,movieId,tag,timestamp\n15,339,dull,1138537770\n", format="movielens")
    with pytest.raises(NextwatchError, match="no users in this format"):
        site.text("userId\n1\n", "users", format="movielens")


@pytest.mark.skipif("NEXTWATCH_DATA" not in os.environ, reason="NEXTWATCH_DATA does not name the datasets' folder")
@pytest.mark.parametrize(
    ("format", "pattern", "table", "counts"),
    [
        ("kuairand", "kuairand-pure/log_*", "events", (185_061 - 4_677, 4_677, 0)),
        ("kuairand", "kuairand-pure/video_*", "videos", (7_583, 0, 0)),
        ("kuairand", "kuairand-pure/user_*", "users", (27_285, 0, 0)),
        ("movielens", "movielens-small/ratings.csv", "events", (100_004, 0, 0)),
        ("movielens", "movielens-small/movies.csv", "videos", (9_125, 0, 0)),
    ],
)
def test_the_published_files_import_whole(site, format, pattern, table, counts):
    report = site.files(Path(os.environ["NEXTWATCH_DATA"], pattern), table=table, format=format)
    assert site.counts(report) == counts
