import pandas as pd
import pytest
from feast.data_source import PushMode
from helpers import DAY, HOUR, TICK, T, event

from nextwatch.store.errors import NextwatchError

COUNT = "user_video:impression_count"


@pytest.mark.parametrize("mode", [PushMode.ONLINE, PushMode.ONLINE_AND_OFFLINE])
def test_a_push_is_received_at_its_commit_and_counts_once_on_both_paths(site, mode):
    rows = pd.DataFrame([event("impression", T), event("impression", T + HOUR)])
    site.feast.push("events", rows, to=mode)
    site.feast.push("events", rows, to=PushMode.OFFLINE)
    assert (site.past_value(COUNT, site.now), site.value(COUNT, site.now + TICK)) == (0, 2)


def test_videos_and_users_can_be_pushed(site):
    site.feast.push("videos", pd.DataFrame({"video_id": ["v"], "duration_seconds": [61.5]}))
    site.feast.push("users", pd.DataFrame({"user_id": ["u"], "region": ["north"]}))
    values = site.both(
        ["video_attributes:duration_seconds", "user_profile:region"],
        [{"user_id": "u", "video_id": "v"}],
        site.now + HOUR,
    )
    assert values == {"duration_seconds": [61.5], "region": ["north"]}


def test_a_rejected_row_is_an_error_and_the_others_are_stored(site):
    rows = pd.DataFrame([event("impression", T), event("impression", T + 365 * DAY)])
    with pytest.raises(NextwatchError, match=r"1 of 2 rows were rejected.*Row 1: .*in the future"):
        site.feast.push("events", rows)
    assert site.value(COUNT, site.now + TICK) == 1


def test_a_computed_view_cannot_be_written_to(site):
    values = pd.DataFrame({"user_id": ["u"], "video_id": ["v"], "times_shown_30d": [9]})
    values = values.assign(times_watched=9, times_disliked=9)
    with pytest.raises(NextwatchError, match="computed from the log"):
        site.feast.write_to_online_store("user_video_events", values)
