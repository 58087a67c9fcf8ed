import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest
import typer
from typer.testing import CliRunner

from nextwatch.cli import check as command
from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store import checked, clock
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import import_rows
from nextwatch.training.checks import check, scope
from nextwatch.training.checks.report import Day

END = datetime(2024, 3, 8, 12, tzinfo=UTC)
BAD_DAY = "2024-03-06"


@pytest.fixture(scope="module")
def week():
    return simulate(SiteConfig(seed=5, users=300, videos=250, channels=25, days=7), clock.to_micros(END))


def load(workspace, week, plant=lambda events, bad: events):
    """Import the week, after `plant` has changed its events; `bad` marks those of one day."""
    events = week.events.to_pandas()
    import_rows(workspace, "videos", week.videos)
    import_rows(workspace, "users", week.users)
    import_rows(workspace, "events", plant(events, events.timestamp.dt.strftime("%F") == BAD_DAY))
    return workspace


def found(report):
    return {finding.check: finding for finding in report.findings}


def row(time, user="u", video="v", **more):
    return {"timestamp": f"2024-03-{time}", "user_id": user, "video_id": video} | more


def run(workspace, *arguments):
    app = typer.Typer()
    app.command()(command.check)
    return CliRunner().invoke(app, arguments, obj=workspace.root, catch_exceptions=False)


def milliseconds(events, bad):
    return events.assign(watch_seconds=events.watch_seconds.mask(bad, events.watch_seconds * 1000))


def missing_day(events, bad):
    return events[~bad]


def bot(events, bad):
    times = pd.date_range(BAD_DAY, periods=6000, freq="10s", tz="UTC")
    rows = pd.DataFrame({"user_id": "crawler", "video_id": "v1", "event": "impression", "timestamp": times})
    return pd.concat([events, rows], ignore_index=True)


def late(events, bad):
    return events.assign(received_at=events.received_at + bad * timedelta(hours=5))


def lost_impressions(events, bad):
    return events[~(bad & (events.event == "impression"))]


def lost_watches(events, bad):
    return events[~(bad & (events.event == "watch"))]


def lost_surface(events, bad):
    return events.assign(surface=events.surface.mask(bad))


def renamed_surface(events, bad):
    return events.assign(surface=events.surface.mask(bad, events.surface.str.upper()))


def test_a_sound_log_has_no_findings_and_its_fitted_features_wait(workspace, week):
    report = check(load(workspace, week))
    assert report.findings == ()
    assert sum(day.events for day in report.days) == len(week.events)
    assert [day.partial for day in report.days] == [True, *[False] * 6, True]
    shares = {feature.feature: feature.share for feature in report.coverage}
    assert shares["user_video:impression_count"] == 1
    assert shares["user_video:impression_count_norm"] is None
    assert 0 < shares["user_history:watched_ids"] < 1
    compared = {drift.name for drift in report.drift}
    assert {"watch_seconds", "clicked", "user_activity:user_impressions_1d"} <= compared
    assert not {"user_activity:user_impressions_30d", "video_age:video_age_seconds"} & compared


@pytest.mark.parametrize(
    ("plant", "expected", "named"),
    [
        (milliseconds, {"watch_past_length": "problem", "label_drift": "problem"}, BAD_DAY),
        (missing_day, {"missing_days": "problem"}, BAD_DAY),
        (bot, {"suspect_users": "problem"}, "'crawler' (6,000 events in a day)"),
        (late, {"late_arrivals": "warning"}, BAD_DAY),
        (lost_impressions, {"watch_without_impression": "problem", "unusual_volume": "warning"}, BAD_DAY),
        (lost_watches, {"click_without_watch": "problem"}, BAD_DAY),
        (lost_surface, {"lost_columns": "problem"}, f"request:surface on {BAD_DAY}"),
        (renamed_surface, {"feature_drift": "warning"}, f"request:surface on {BAD_DAY}"),
    ],
)
def test_a_planted_fault_is_found(workspace, week, plant, expected, named):
    findings = found(check(load(workspace, week, plant)))
    assert {name: findings[name].severity for name in expected} == expected
    assert all(named in findings[name].message for name in expected)


def test_a_period_is_judged_alone_but_against_the_days_before(workspace, week):
    load(workspace, week, milliseconds)
    day = datetime.fromisoformat(BAD_DAY)
    assert check(workspace, until=day).findings == ()
    report = check(workspace, since=day + timedelta(hours=9), until=day + timedelta(days=1))
    assert [day.date for day in report.days] == [BAD_DAY]
    assert "label_drift" in found(report)
    kept = checked.last(workspace).drift["watch_seconds"]
    assert list(kept)[-2:] == ["2024-03-05", BAD_DAY] and kept["2024-03-05"] < 0.25 < kept[BAD_DAY]
    with pytest.raises(NextwatchError, match="not before"):
        check(workspace, since=day, until=day)


def test_a_sample_keeps_users_whole_and_is_repeatable(workspace, week, monkeypatch):
    monkeypatch.setattr(scope, "SAMPLE_EVENTS", len(week.events) // 2)
    report = check(load(workspace, week))
    tallies = {tally.check: tally for tally in report.tallies}
    assert tallies["watch_without_impression"].rows == 0
    assert 0.3 < tallies["watch_without_impression"].of / tallies["watch_past_length"].of < 0.7
    assert check(workspace) == report


def test_impressions_with_outcomes_are_counted_and_judged(workspace):
    import_rows(workspace, "videos", [{"video_id": "v", "duration_seconds": 10, "published_at": "2024-03-03"}])
    rows = [
        row("01 10:00", "early", clicked=True, watch_seconds=5),
        row("03 10:00", "looper", clicked=True, watch_seconds=90, duration="a column of the user's own"),
        row("03 11:00", "stuck", clicked=True, watch_seconds=50_000),
        row("03 12:00", "silent", clicked=True, watch_seconds=0),
        row("03 13:00", "hasty", clicked=True, watch_seconds=200, received_at="2024-03-03 13:00"),
        row("03 20:00", "late", clicked=False, watch_seconds=1, received_at="2024-03-03 22:00:01"),
    ]
    import_rows(workspace, "events", rows)
    report = check(workspace, until=END)
    assert report.days == (
        Day("2024-03-01", events=1, users=1, impressions=1, clicks=1, watches=1, partial=True),
        Day("2024-03-02"),
        Day("2024-03-03", events=5, users=5, impressions=5, clicks=4, watches=3, partial=True),
    )
    assert {tally.check: [example.split("'")[1] for example in tally.examples] for tally in report.tallies} == {
        "watch_past_length": ["stuck"],
        "extreme_watch_time": ["stuck"],
        "watch_before_publication": ["early"],
        "watch_known_early": ["hasty"],
        "click_without_watch": ["silent"],
        "watch_without_impression": [],
        "late_arrivals": ["late"],
    }
    assert report.delay_seconds == {"median": 0, "p90": 7200, "p99": 7200, "max": 7200}
    assert {"stale_log", "empty_features", "constant_features"} <= found(report).keys()
    assert report.problems == []


def test_one_day_of_watches_with_a_dominant_video_and_a_hurried_user(workspace):
    hostile = "x'); DROP TABLE watches; --\x1b[2J[bold]"
    rows = [row("01 10:00", f"u{n}", hostile) for n in range(300)]
    import_rows(workspace, "events", rows + [row("01 11:00", "hurried", f"v{n}") for n in range(61)])
    findings = found(check(workspace))
    assert "(83%)" in findings["dominant_videos"].message
    assert "'hurried' (61 watches in a minute)" in findings["suspect_users"].message
    assert "watch_without_impression" not in findings
    kept = checked.last(workspace).model_dump_json()
    assert "suspect_users" in kept and "hurried" not in kept
    printed = run(workspace).stdout
    assert "DROP TABLE watches" in printed and "[bold]" in printed and "\x1b" not in printed


def test_twenty_quiet_years_are_no_problem_and_print_short(workspace):
    times = pd.date_range("2004-01-01", "2024-01-01", freq="9D")
    import_rows(workspace, "events", pa.table({"timestamp": times, "user_id": times.year, "video_id": times.day}))
    result = run(workspace, "--strict")
    assert result.exit_code == 0
    assert len(result.stdout.splitlines()) < 70
    assert len(json.loads(run(workspace, "--json").stdout)["days"]) > 7000


def test_nothing_to_learn_from_is_a_problem_that_fails_only_a_strict_run(workspace):
    assert (run(workspace).exit_code, run(workspace, "--strict").exit_code) == (0, 1)
    assert [finding["check"] for finding in json.loads(run(workspace, "--json").stdout)["findings"]] == ["no_events"]
    import_rows(workspace, "events", [row("01 10:00", video=None, event="search", query="cats")])
    assert [finding.check for finding in check(workspace).problems] == ["no_watches"]


def test_checks_load_neither_torch_nor_feast():
    code = "import sys, nextwatch.training.checks; print({'torch', 'feast'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
