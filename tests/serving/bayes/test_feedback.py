import pyarrow.compute as pc
import pytest

from nextwatch.serving.bayes.feedback import PER_PAIR, PER_USER, Feedback
from nextwatch.serving.bayes.settings import BayesSettings
from nextwatch.store import clock
from nextwatch.store.clock import DAY, HOUR, MINUTE, SECOND
from nextwatch.store.ingest import import_rows

T = 1_700_000_000 * SECOND


def row(event, user="u", video="v", at=T, **more):
    return {"event": event, "user_id": user, "video_id": video, "timestamp": at, **more}


def reader(workspace, **settings):
    feedback = Feedback(workspace.log, BayesSettings(**settings), {}, HOUR)

    def read(at, *rows, in_seconds=True):
        with clock.replaced(lambda: at):
            assert not rows or not import_rows(workspace, "events", list(rows), live=True).errors
        return feedback.read(workspace.log.head(), at, in_seconds=in_seconds)

    return read


def test_late_repeated_and_revised_watches_count_once(workspace):
    read = reader(workspace)
    report = row("watch", playback_id="p", watch_seconds=10)
    assert len(read(T + MINUTE, report)) == 0
    assert read(T + 2 * MINUTE, row("impression"))["amount"].to_pylist() == [10]
    (shown,) = read(T + 3 * MINUTE, report, report | {"watch_seconds": 40}).to_pylist()
    # Ten seconds came as soon as they could. Thirty more missed the delivery at two minutes.
    assert (shown["amount"], shown["delay"], shown["waited"]) == (40, pytest.approx(92.5 * SECOND), 3 * MINUTE)
    assert read(T + HOUR, in_seconds=False)["amount"].to_pylist() == [1]
    assert len(read(T + 30 * DAY)) == 0


def test_one_user_counts_for_only_so_much(workspace):
    many = [row("impression", "many", f"v{n}", T + n) for n in range(2 * PER_USER)]
    same = [row("impression", "same", at=T + n) for n in range(50)]
    users = reader(workspace)(T + HOUR, *many, *same).filter(pc.field("counts"))["user_id"].to_pylist()
    assert (users.count("many"), users.count("same")) == (PER_USER, PER_PAIR)


def test_a_sample_keeps_its_outcomes_favours_the_new_and_does_not_depend_on_when_it_was_read(workspace):
    def day(at):
        return [
            row(e, f"{at}-{n}", at=at, watch_seconds=s)
            for n in range(300)
            for e, s in (("impression", None), ("watch", 5))
        ]

    read = reader(workspace, max_impressions=150, half_life_hours=48)
    read(T + HOUR, *day(T))
    shown = read(T + DAY + HOUR, *day(T + DAY))
    assert shown["amount"].to_pylist() == [5] * 150
    assert pc.sum(pc.greater(shown["began"], T)).as_py() == pytest.approx(100, abs=15)
    assert reader(workspace, max_impressions=150, half_life_hours=48)(T + DAY + HOUR) == shown
