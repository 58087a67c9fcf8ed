import numpy as np
import pyarrow as pa
import pytest

from nextwatch.store import clock, duck
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.history import History
from nextwatch.store.ingest import import_rows
from nextwatch.training.periods import LastWatches
from nextwatch.training.samples import CLICKED, OUTCOMES, OWN, POSITION, REQUEST, SECONDS, SampleSource, request_keys
from nextwatch.training.settings import SampleSettings

START, DAY = 1_700_000_000, 86_400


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


def test_an_event_from_a_clock_that_runs_ahead_does_not_see_itself(workspace):
    with clock.replaced(lambda: START * clock.SECOND):
        import_rows(workspace, "events", [event(30, "a", clicked=True, watch_seconds=20)], live=True)
    samples = SampleSource(History(duck.connect(), workspace.log, 1), clock.now(), {})
    store = FeatureStore(workspace)
    plan = store.plan(store.definitions(), ["times_shown_30d", "user_watch_seconds_1d"])
    for rows in (samples.impressions(3600), samples.watches(3)):
        assert [values.tolist() for values in store.join(plan, rows.columns, Fit()).values()] == [[0], [0]]


def test_each_users_last_watches_are_held_out_and_one_instant_is_never_split(workspace):
    rows = [event(second, f"a{second}") for second in range(10)]
    rows += [event(second, video, user_id="w") for second, video in zip((1, 2, 3, 7, 7), "bcdef", strict=True)]
    watches = source(workspace, rows).watches(3)
    held = watches[LastWatches(watches, 0.2).hold(watches)]
    assert sorted(held.texts("video_id").decode()) == ["a8", "a9", "e", "f"]


def page(second, request, videos, kind="served", **columns):
    rows = enumerate(videos, 1)
    return [event(second, video, event=kind, request_id=request, position=place, **columns) for place, video in rows]


def kept(source, /, **settings):
    """The videos, by time and position, in capitals if they were clicked."""
    rows = source.labelled(SampleSettings(**settings), 0)
    rows = rows[np.lexsort([rows.numbers(POSITION), rows.times // (60 * clock.SECOND)])]
    videos = zip(rows.texts("video_id").decode(), rows.numbers(CLICKED), strict=True)
    return "".join(video.upper() if clicked else video for video, clicked in videos)


def test_each_rule_for_negatives(workspace):
    rows = [*page(0, "r1", "abcde"), *page(1, "r1", "abcd", "impression"), *page(600, "r2", "fg")]
    samples = source(workspace, [*rows, event(9, "c", event="click", request_id="r1")])
    assert kept(samples, negative_rule="served") == "abCdefg"
    assert kept(samples, negative_rule="above_click") == "abC"
    assert kept(samples, negative_rule="above_click_sampled", below_click_rate=1e-9) == "abC"
    assert kept(samples, negative_rule="above_click_sampled", below_click_rate=1) == "abCdefg"
    assert kept(samples, negative_rule="seen") == kept(samples, below_click_rate=1) == "abCd"


def test_by_default_each_client_is_believed_as_far_as_it_reports(workspace):
    web = [*page(0, "r1", "abc", surface="web"), *page(1, "r1", "ab", "impression")]
    web += [event(9, "a", event="click", request_id="r1"), *page(600, "r2", "de", surface="web")]
    tv = [
        *page(1200, "r3", "fgh", surface="tv"),
        event(1209, "g", event="watch", watch_seconds=8),
        *page(900, "r4", "i", surface="tv"),
    ]
    never_answered = page(300, "r5", "jk", surface="load test") + page(2400, "r6", "l", surface="tv")
    samples = source(workspace, web + tv + never_answered)
    assert kept(samples, below_click_rate=1e-9) == "AbfG"
    assert kept(samples, below_click_rate=1) == "AbifGh"


def test_the_sample_from_below_has_its_rate_and_follows_the_seed(workspace):
    samples = source(workspace, [row for n in range(100) for row in page(n, f"r{n}", "abcdefghij")])
    settings = SampleSettings(negative_rule="above_click_sampled", below_click_rate=0.3)
    first, again, other = (samples.labelled(settings, seed).times.tolist() for seed in (0, 0, 1))
    assert first == again != other and len(first) == pytest.approx(300, abs=45)


def test_the_feature_log_says_what_was_served_and_whose_it_was(workspace):
    rows = [*page(0, "r1", "a"), event(5, "b", event="impression"), event(9, "b", event="click", request_id="r1")]
    rows += [event(600, "x", clicked=False, source="old"), event(1200, "y", clicked=True, policy="new")]
    import_rows(workspace, "events", rows)
    past = History(duck.connect(), workspace.log, 1)
    past.db.execute(
        f"""CREATE TEMP TABLE logged AS
            SELECT 'r1' AS request_id, 'u' AS user_id, video_id, make_timestamp({START * clock.SECOND}) AS timestamp,
                   position, 'm7' AS policy, 'home' AS surface
            FROM (VALUES ('a', 1), ('b', 2)) AS _(video_id, position)"""
    )
    samples = SampleSource(past, clock.now(), {"surface": "text"}, "logged")
    assert kept(samples, negative_rule="served") == "aBxY"
    assert kept(samples, negative_rule="served", source="own") == "aB"
    assert kept(samples, source="own", own=["m7", "new"]) == "BY"
    assert kept(samples, source="own", own=["old", "it's"]) == "x"
    seen = samples.labelled(SampleSettings(), 0)
    assert seen.numbers(OWN).tolist() == [True, False, False]
    assert seen.numbers(REQUEST).tolist() == [*request_keys(pa.array(["r1"])), 0, 0] != [0, 0, 0]
    assert (seen.numbers(POSITION)[0], seen.texts("surface").decode()[0]) == (2, "home")


def test_a_log_too_large_for_memory_is_labelled_in_shares_with_the_same_result(imported, site, monkeypatch):
    samples = SampleSource(History(duck.connect(), imported.log, imported.log.head()), clock.now(), {})
    whole = samples.labelled(SampleSettings(), 0)
    monkeypatch.setattr(duck, "memory", lambda: 200 * len(site.events))
    assert len(samples._by_users(samples._attribution(1))) == 3
    for name, column in samples.labelled(SampleSettings(), 0).columns.items():
        np.testing.assert_array_equal(
            getattr(column, "codes", column), getattr(whole.columns[name], "codes", whole.columns[name])
        )


def test_long_ids_take_more_shares(workspace, monkeypatch):
    samples = source(workspace, [event(second, "v" * 249, clicked=False) for second in range(10)])
    monkeypatch.setattr(duck, "memory", lambda: 6000)
    assert len(samples._by_users(samples._attribution(1))) == 3


def test_context_may_have_any_name(workspace):
    names = ["seconds", "watched", "like_days", "page", "client", "served", "seen", "source", "identity", "o", "r"]
    rows = [*page(0, "r1", "a", **dict.fromkeys(names, "x")), *page(1, "r1", "a", "impression")]
    import_rows(workspace, "events", [*rows, event(9, "a", event="like")])
    samples = SampleSource(History(duck.connect(), workspace.log, 1), clock.now(), dict.fromkeys(names, "text"))
    labelled = samples.labelled(SampleSettings(), 0)
    assert {labelled.texts(name).decode()[0] for name in names} == {"x"} and labelled.numbers(OUTCOMES["like"]) == [1]


def test_further_outcomes_go_to_their_request_else_to_the_last_click(workspace):
    rows = [event(0, "a", clicked=True, request_id="r1"), event(10, "a", clicked=True, request_id="r2")]
    rows += [event(20, "b", clicked=True), event(DAY, "b", clicked=False), event(DAY + 1, "c", clicked=False)]
    rows += [event(9 * DAY, "a", event="convert", request_id="r1"), event(DAY + 9, "b", event="convert")]
    rows += [event(DAY + 9, "c", event="dislike"), event(10 * DAY, "b", event="like")]
    labelled = source(workspace, rows).labelled(SampleSettings(), 0)
    assert labelled.numbers(OUTCOMES["convert"]).tolist() == [1, 0, 1, 0, 0]
    # The first row is from over a day before anything was disliked.
    np.testing.assert_array_equal(labelled.numbers(OUTCOMES["dislike"]), [np.nan, 0, 0, 0, 1])
    assert OUTCOMES["like"] not in labelled.columns


def test_a_row_can_carry_its_own_like_and_an_event_adds_to_that(workspace):
    flags = {"a": "1", "b": "0", "c": "TRUE", "d": None, "e": "false"}
    rows = [event(n, video, clicked=True, liked=flag) for n, (video, flag) in enumerate(flags.items())]
    rows += [event(5, "f", clicked=False, is_hate=1), event(9, "e", event="like")]
    labelled = source(workspace, rows).labelled(SampleSettings(), 0)
    assert labelled.numbers(OUTCOMES["like"]).tolist() == [1, 0, 1, 0, 1, 0]
    assert labelled.numbers(OUTCOMES["dislike"]).tolist() == [0, 0, 0, 0, 0, 1]


def test_a_conversion_relabels_its_row_when_it_arrives_and_a_skipped_day_gives_no_samples(workspace):
    rows = [event(0, "a", clicked=True), event(9, "a", event="convert"), event(DAY, "b", clicked=True, request_id="r")]
    rows += [event(DAY + 9, "b", event="convert", request_id="r", received_at=START + 3 * DAY)]
    import_rows(workspace, "events", rows)
    for days, expected in ((2, [1, 0]), (4, [1, 1])):
        samples = SampleSource(History(duck.connect(), workspace.log, 1), (START + days * DAY) * clock.SECOND, {})
        labelled = samples.labelled(SampleSettings(late_conversions="ignore"), 0)
        assert labelled.numbers(OUTCOMES["convert"]).tolist() == expected
    skip = SampleSettings(skip_days=["2023-11-14"]).skip_days
    samples = SampleSource(History(duck.connect(), workspace.log, 1), clock.now(), {}, skip=skip)
    assert (kept(samples), len(samples.watches(3))) == ("B", 1)
