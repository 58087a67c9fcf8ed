import pyarrow as pa
import pyarrow.compute as pc
import pytest

from nextwatch.serving import Recommender, audit
from nextwatch.simulator import Driver, InProcess, Run
from nextwatch.store import clock, served
from nextwatch.store.clock import DAY, HOUR


@pytest.fixture
def run(site):
    """The same world as the trained workspace has, at the end of its log."""
    start = clock.now() - round(site.site.config.days * DAY)
    run = Run(site.site.config, start)
    run.advance(clock.now() + clock.SECOND)
    with run.as_clock():
        yield run


def rows(table, *names):
    return sorted(zip(*(table[name].to_pylist() for name in names), strict=True))


def test_the_site_shows_what_was_served_and_reports_it(trained, run):
    head = trained.log.head()
    with Recommender(trained) as recommender:
        day = Driver(run, InProcess(recommender, trained), step=4 * HOUR).advance(run.now + 12 * HOUR)
    ours = day.truth.filter(pc.field("model").is_valid())
    shown = day.events.filter((pc.field("event") == "impression") & pc.field("request_id").isin(ours["request_id"]))
    items = served.items(trained).filter(pc.field("request_id").isin(ours["request_id"]))
    key = "request_id", "user_id", "video_id", "position", "timestamp"
    assert len(shown) > 300 and rows(shown, *key) == rows(items, *key)
    assert rows(day.truth, "request_id") == rows(day.events.filter(pc.field("event") == "impression"), "request_id")
    assert sum(commit.rows for commit in trained.log.commits(head) if commit.table_name == "events") == len(day.events)
    report = audit(trained)
    assert (report.requests, report.mismatches) == (len(served.requests(trained)), 0)


def test_a_page_within_a_step_goes_on_from_the_one_before(run):
    class Counting:
        def __init__(self):
            self.asked = []

        def ask(self, call, body):
            self.asked.append((body["user_id"], body["cursor"]))
            items = [{"video_id": "unknown"}, {"video_id": "v1"}]
            return {"request_id": f"q{len(self.asked)}", "model": "m", "arm": "a", "cursor": "next", "items": items}

        def send(self, table, rows):
            pass

        def refresh(self):
            pass

    api = Counting()
    truth = Driver(run, api, step=DAY).advance(run.now + DAY).truth.filter(pc.field("arm") == "a")
    assert truth["video_id"].unique() == pa.array(["v1"])
    users = {user for user, _ in api.asked}
    assert len(users) < len(api.asked) and [cursor for _, cursor in api.asked].count(None) == len(users)
