"""What a request sees and when, through unmodified Feast and on both paths."""

import os
import time
from datetime import datetime, timedelta, timezone
from unittest import mock

import pytest
from helpers import DAY, HOUR, SECOND, TICK, T, event

from nextwatch.store.declare import Count, Latest, LogSource, entity, view
from nextwatch.store.log import excerpts

COUNT = "user_video:impression_count"
RECENCY = "watch_recency:seconds_since_channel_watch"
CHANNEL_WATCHES = "channel_activity:channel_watches_7d"


@pytest.fixture
def site(site):
    site.add({"video_id": "v", "channel_id": "c"}, table="videos")
    return site


@pytest.fixture
def set_zone():
    def set_zone(zone):
        os.environ["TZ"] = zone
        time.tzset()

    with mock.patch.dict(os.environ):
        yield set_zone
    time.tzset()


def test_an_event_does_not_see_itself(site):
    site.add(event("impression", T))
    assert site.past_value(COUNT, T) == 0
    assert site.value(COUNT, T + TICK) == 1


def test_an_imported_watch_is_known_when_it_ends_and_dated_when_it_starts(site):
    site.add(event("watch", T, watch_seconds=60))
    assert site.past_value(RECENCY, T + 30 * SECOND) is None
    assert site.value(RECENCY, T + 90 * SECOND) == 90


def test_a_late_watch_is_invisible_until_received(site):
    site.feast.materialize(T - DAY, T)
    site.add(event("watch", T - 2 * HOUR, received_at=(T + HOUR).isoformat()))
    site.feast.materialize_incremental(T + 2 * HOUR)
    assert site.past_value(RECENCY, T) is None
    assert site.value(RECENCY, T + 2 * HOUR) == 4 * 3600


def test_an_older_watch_that_arrives_later_is_not_the_latest(site):
    site.add(event("watch", T))
    assert site.value(RECENCY, T + HOUR) == 3600
    site.add(event("watch", T - 5 * HOUR), live=True)
    assert site.value(RECENCY, T + 2 * DAY) == 2 * 86400


def test_a_window_empties_with_no_write(site):
    video = entity("video", "video_id")
    features = {"shown_1h": Count(window=HOUR), "viewer_1h": Latest("user_id", window=HOUR)}
    site.feast.apply([view("hourly", LogSource("events"), by=video, **features)])
    site.add(event("impression", T))
    refs, rows = ["hourly:shown_1h", "hourly:viewer_1h"], [{"video_id": "v"}]
    # The event's tile is the 150 seconds from T.
    expiry = T + 150 * SECOND + HOUR
    assert site.both(refs, rows, expiry - TICK) == {"shown_1h": [1], "viewer_1h": ["u"]}
    assert site.both(refs, rows, expiry) == {"shown_1h": [0], "viewer_1h": [None]}


def test_incremental_materialize_loads_everything_whatever_its_end(site):
    site.add(event("watch", T.replace(year=2022)))
    site.feast.materialize_incremental(site.now)
    assert site.workspace.online.head().position == 2
    site.feast.materialize_incremental(datetime.now() + 365 * DAY)
    site.add(event("watch", T))
    site.feast.materialize_incremental(site.now)
    assert site.value("user_video_events:times_watched", site.now) == 2


def test_a_time_means_the_same_under_any_local_zone(site, set_zone):
    set_zone("America/Los_Angeles")
    site.add(event("watch", T) | {"timestamp": "2024-03-04T08:00:00+08:00"})
    set_zone("Asia/Tokyo")
    assert site.value("user_channel_events:last_channel_watch_at", T + HOUR) == T
    for one_o_clock in datetime(2024, 3, 4, 1), datetime(2024, 3, 4, 9, tzinfo=timezone(timedelta(hours=8))):
        assert site.value(RECENCY, one_o_clock) == 3600


def test_now_is_after_the_last_write_even_if_the_clock_steps_back(site):
    site.add(event("impression", site.now), live=True)
    site.now -= HOUR
    assert site.online([COUNT], [{"user_id": "u", "video_id": "v"}]).to_dict()["impression_count"] == [1]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_a_watch_stays_with_the_channel_that_its_video_had(site, order):
    imports = [
        ("videos", [{"video_id": "w", "channel_id": "old", "received_at": (T - DAY).isoformat()}]),
        ("videos", [{"video_id": "w", "channel_id": "new", "received_at": T.isoformat()}]),
        ("events", [event("watch", T + hours * HOUR, video="w") for hours in (-48, -1, 1)]),
    ]
    site.feast.materialize_incremental(site.now)
    for number in order:
        site.add(*imports[number][1], table=imports[number][0])
    channels = [{"channel_id": "old"}, {"channel_id": "new"}]
    assert site.both([CHANNEL_WATCHES], channels, T + 2 * HOUR) == {"channel_watches_7d": [2, 1]}
    assert site.past_value(RECENCY, T, video_id="w") == 3600
    assert site.value(RECENCY, T + 3 * HOUR, video_id="w") == 7200


def test_a_live_watch_finds_its_channel_in_an_excerpt_of_a_large_catalogue(site, monkeypatch):
    monkeypatch.setattr(excerpts, "_LEAST_BYTES", 0)
    moves = [
        {"video_id": "w", "channel_id": name, "received_at": at.isoformat()} for name, at in [("a", T - DAY), ("b", T)]
    ]
    site.add(*moves, *({"video_id": number, "channel_id": "b"} for number in range(50)), table="videos")
    site.add({"video_id": "x", "channel_id": "a"}, table="videos", live=True)
    site.workspace.online.materialize()
    watches = [event("watch", T - HOUR, video="w"), *(event("watch", T + HOUR, video=v) for v in ["w", "x", "7", "y"])]
    site.add(*watches, live=True)
    channels = [{"channel_id": name} for name in "abc"]
    assert site.both([CHANNEL_WATCHES], channels, T + 2 * DAY) == {"channel_watches_7d": [2, 2, 0]}


def test_an_earlier_row_with_no_channel_takes_the_channel_from_older_watches(site):
    site.add({"video_id": "w", "channel_id": "d", "received_at": T.isoformat()}, table="videos")
    site.add(event("watch", T - HOUR, video="w"))
    assert site.value(CHANNEL_WATCHES, T + HOUR, video_id="w") == 1
    site.add({"video_id": "w", "title": "Draft", "received_at": (T - DAY).isoformat()}, table="videos")
    assert site.value(CHANNEL_WATCHES, T + HOUR, video_id="w") == 0


def test_progress_reports_are_one_watch_of_the_longest_time(site):
    refs = ["user_activity:user_watches_30d", "user_activity:user_watch_seconds_30d"]
    for reported, watches, seconds in (2, 0, 2), (40, 1, 40), (10, 1, 40):
        site.now += SECOND
        site.add(event("watch", T, watch_seconds=reported, playback_id="p"), live=True)
        assert list(site.both(refs, [{"user_id": "u"}], site.now + TICK).values()) == [[watches], [seconds]]
