import numpy as np

from nextwatch.store import clock, duck
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.history import History
from nextwatch.store.ingest import import_rows
from nextwatch.training.periods import LastWatches, Periods
from nextwatch.training.samples import CLICKED, SECONDS, SampleSource
from nextwatch.training.settings import SplitSettings

START = 1_700_000_000


def event(second, video, **columns):
    return {"user_id": "u", "video_id": video, "timestamp": START + second} | columns


def source(workspace, rows, until=10**6):
    import_rows(workspace, "events", rows)
    return SampleSource(History(duck.connect(), workspace.log, 1), (START + until) * clock.SECOND, {})


def labels(source):
    rows = source.impressions(attribution_seconds=3600)
    return list(zip(rows.texts("video_id").decode(), rows.numbers(SECONDS), rows.numbers(CLICKED), strict=True))


def test_a_row_with_its_outcome_keeps_all_its_watch_time_even_unclicked(workspace):
    rows = [event(0, "a", clicked=False, watch_seconds=1.5), event(1, "a", clicked=True, watch_seconds=40)]
    assert labels(source(workspace, rows)) == [("a", 1.5, False), ("a", 40, True)]


def test_a_watch_goes_to_its_request_and_else_to_the_last_recent_impression(workspace):
    rows = [
        event(0, "a", event="impression", request_id="r1"),
        event(10, "a", event="impression", request_id="r2"),
        event(20, "a", event="watch", watch_seconds=30, request_id="r1"),
        event(30, "b", event="impression"),
        event(40, "b", event="impression"),
        event(50, "b", event="watch", watch_seconds=7),
        event(60, "c", event="impression"),
        event(3661, "c", event="watch", watch_seconds=9),
    ]
    expected = [("a", 30, True), ("a", 0, False), ("b", 0, False), ("b", 7, True), ("c", 0, False)]
    assert labels(source(workspace, rows)) == expected


def test_progress_reports_of_one_playback_give_their_maximum(workspace):
    reports = [event(5, "a", event="watch", watch_seconds=seconds, playback_id="p") for seconds in (10, 20, 45)]
    samples = source(workspace, [event(0, "a", event="impression"), *reports])
    assert labels(samples) == [("a", 45, True)]
    assert samples.watches(3).numbers(SECONDS).tolist() == [45]


def test_nothing_that_was_not_known_by_the_end_is_used(workspace):
    rows = [event(0, "a", clicked=True, watch_seconds=5), event(90, "b", clicked=True, watch_seconds=60)]
    samples = source(workspace, [*rows, event(200, "c", clicked=True, watch_seconds=5)], until=100)
    assert labels(samples) == [("a", 5, True)]
    assert samples.watches(3).texts("video_id").decode().tolist() == ["a"]


def test_retrieval_labels_are_watches_past_the_threshold_or_of_unknown_length(workspace):
    rows = [event(0, "a", watch_seconds=2.9), event(1, "b", watch_seconds=3), event(2, "c")]
    assert source(workspace, rows).watches(3).texts("video_id").decode().tolist() == ["b", "c"]


def test_periods_follow_one_another_in_time():
    split = SplitSettings(retriever=0.5, validation=0.125, test=0.125)
    assert Periods.of(np.arange(16), split, 0, 99) == (8, 12, 14, 99)


def test_an_event_from_a_clock_that_runs_ahead_does_not_see_itself(workspace):
    with clock.replaced(lambda: START * clock.SECOND):
        import_rows(workspace, "events", [event(30, "a", clicked=True, watch_seconds=20)], live=True)
    samples = SampleSource(History(duck.connect(), workspace.log, 1), clock.now(), {})
    store = FeatureStore(workspace)
    plan = store.plan(store.definitions(), ["times_shown_30d", "user_watch_seconds_1d"])
    for rows in (samples.impressions(3600), samples.watches(3)):
        assert [values.tolist() for values in store.join(plan, rows.columns, Fit()).values()] == [[0], [0]]


def test_the_rankers_periods_begin_where_its_samples_do():
    split = SplitSettings(validation=0.125, test=0.125)
    assert Periods.of(np.arange(100), split, 84, 999) == (84, 96, 98, 999)


def test_each_users_last_watches_are_held_out_and_one_instant_is_never_split(workspace):
    rows = [event(second, f"a{second}") for second in range(10)]
    rows += [event(second, video, user_id="w") for second, video in zip((1, 2, 3, 7, 7), "bcdef", strict=True)]
    watches = source(workspace, rows).watches(3)
    held = watches[LastWatches(watches, 0.2).hold(watches)]
    assert sorted(held.texts("video_id").decode()) == ["a8", "a9", "e", "f"]
