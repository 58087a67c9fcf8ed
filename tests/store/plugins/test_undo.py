import pytest
from helpers import HOUR, T, event

from nextwatch.store import census, duck
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import undo_import

COUNT = "user_video:impression_count"


def test_an_undone_import_leaves_both_paths_and_can_be_made_again(site):
    site.add(event("impression", T))
    site.add(event("impression", T + HOUR), event("impression", T + 2 * HOUR))
    site.add(event("impression", T + 3 * HOUR), live=True)
    later = site.now + HOUR
    assert site.value(COUNT, later) == 4

    assert undo_import(site.workspace, 2) == 2
    assert (site.value(COUNT, later), census.count(site.workspace)["events"]) == (2, 2)
    with duck.connect() as db:
        assert duck.row(db, f"SELECT count(*) FROM {site.workspace.log.scan(db, 'events', 3)}") == (4,)

    site.add(event("impression", T + HOUR), live=True)
    assert site.value(COUNT, later) == 3


def test_undoing_a_catalogue_import_restores_the_old_values(site):
    for channel in ("right", "wrong"):
        site.add({"video_id": "v", "channel_id": channel}, table="videos")
    assert site.value("video_attributes:channel", site.now + HOUR) == "wrong"
    undo_import(site.workspace, 2)
    assert site.value("video_attributes:channel", site.now + HOUR) == "right"


def test_only_an_import_that_stands_can_be_undone(site):
    site.add(event("impression", T))
    site.add(event("impression", T + HOUR), live=True)
    undo_import(site.workspace, 1)
    for position in (1, 2, 3, 9):
        with pytest.raises(NextwatchError, match="nextwatch imports"):
            undo_import(site.workspace, position)


def test_rows_that_were_sent_again_stay_as_an_import_of_their_own(site):
    rows = [event("impression", T + n * HOUR) for n in range(7)]
    site.add(*rows[:5])
    site.add(*rows[:5])
    site.add(rows[0], live=True)
    site.add(rows[1])
    site.add(rows[2], rows[5])
    site.add(rows[3], rows[6])
    undo_import(site.workspace, 3)
    assert undo_import(site.workspace, 1) == 2
    assert site.value(COUNT, site.now + HOUR) == 4
    assert undo_import(site.workspace, 5) == 3
    assert site.value(COUNT, site.now + HOUR) == 1


def test_of_a_catalogue_row_only_what_was_sent_again_stays(site):
    site.add(*({"video_id": video, "channel_id": "c", "language": "en"} for video in "vw"), table="videos")
    for _ in range(2):
        site.add({"video_id": "v", "channel_id": "c"}, table="videos", live=True)
    assert len(list(site.workspace.data.glob("repeats/*/*"))) == 1
    assert undo_import(site.workspace, 1) == 1
    features = ["video_attributes:channel", "video_attributes:spoken_language"]
    values = site.both(features, [{"video_id": "v"}, {"video_id": "w"}], site.now + HOUR)
    assert values == {"channel": ["c", None], "spoken_language": [None, None]}
