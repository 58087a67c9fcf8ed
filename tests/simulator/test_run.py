import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pydantic import ValidationError

from nextwatch.simulator import Requests, Run, SiteConfig, simulate
from nextwatch.store import clock
from nextwatch.store.clock import DAY

SMALL = SiteConfig(users=200, videos=100, channels=20, days=2, activity=1)

# Each query finds the rows that break its rule.
RULES = {
    "nothing is received before it happens": "from events where received_at < timestamp",
    "a watch is received once it has ended": """
        from watch where epoch_us(received_at) < epoch_us(timestamp) + watch_seconds * 1e6""",
    "a page has one time, user and surface, and distinct videos": """
        select request_id from impression group by all
        having count(distinct (timestamp, user_id, surface)) > 1 or count(distinct video_id) < count(*)""",
    "a click follows its impression": """
        from click c anti join impression i on (c.request_id, c.video_id) = (i.request_id, i.video_id)
        and c.timestamp > i.timestamp and c.received_at > i.received_at""",
    "a watch follows its click": """
        from watch w anti join click c on (w.request_id, w.video_id) = (c.request_id, c.video_id)
        and w.timestamp > c.timestamp""",
    "a user watches one video at a time": """
        from watch qualify epoch_us(timestamp) + watch_seconds * 1e6
            > lead(epoch_us(timestamp)) over (partition by user_id order by timestamp)""",
    "only published videos are shown": """
        from impression left join videos using (video_id)
        where published_at is null or timestamp < published_at""",
    "a watched video is not shown again": """
        from impression i join watch w using (user_id, video_id) where i.timestamp > w.timestamp""",
    "only a search has a query and no video": """
        from events where (event = 'search') != (query is not null)
        or (event = 'search') != (video_id is null)""",
}


@pytest.mark.parametrize("rule", RULES)
def test_the_log_keeps_the_rule(log, rule):
    assert log.sql(f"select count(*) from ({RULES[rule]})").fetchall()[0] == (0,)


def test_events_are_in_order_and_within_the_run(simulation, end):
    happened, received = (simulation.events[name].cast(pa.int64()) for name in ("timestamp", "received_at"))
    assert np.all(np.diff(happened) >= 0)
    assert end - 3 * DAY <= np.min(happened)
    assert np.max(received) < end


def test_the_log_has_the_texture_of_a_real_one(log):
    def value(query: str) -> float:
        return log.sql(query).fetchall()[0][0]

    assert value("select count(distinct event) from events") == 5
    assert 0.02 < value("select avg((received_at - timestamp > interval 1 minute)::int) from click") < 0.04
    assert 0.03 < value(r"select avg(regexp_matches(query, '\p{Han}')::int) from search") < 0.15
    for key in ("user_id", "video_id"):
        assert value(f"select max(n) / median(n) from (select count(*) n from impression group by {key})") > 5


def test_a_seed_fixes_everything_and_the_end_only_shifts_it(end):
    shift = 12_345_678_901
    first = simulate(SMALL, end)
    with clock.replaced(lambda: end + shift):
        second = simulate(SMALL)
    for name in ("events", "videos", "users", "truth"):
        for expected, column in zip(getattr(first, name).columns, getattr(second, name).columns, strict=True):
            if pa.types.is_timestamp(column.type):
                column = pc.subtract(column, pa.scalar(shift, pa.duration("us")))
            assert column.equals(expected)
    assert not simulate(SMALL.model_copy(update={"seed": 1}), end).events.equals(first.events)


def test_steps_add_up_to_one_run(end):
    config = SMALL.model_copy(update={"late_share": 0.5})
    run = Run(config, end - 2 * DAY)
    steps = pa.concat_tables([run.advance(end - DAY).events, run.advance(end).events])
    assert steps.sort_by("timestamp").equals(simulate(config, end).events)
    with pytest.raises(ValueError, match="back in time"):
        run.advance(end - 1)


def test_another_policy_can_take_over(end):
    class FirstTwo:
        def refresh(self, now: int) -> None:
            pass

        def pages(self, requests: Requests) -> np.ndarray:
            return np.tile([0, -1, 1], (len(requests.users), 1))

    run = Run(SMALL.model_copy(update={"late_share": 0}), end)
    run.advance(end + DAY)
    run.policy = FirstTwo()
    events = run.advance(end + 2 * DAY).events.filter(pc.field("event") == "impression").to_pydict()
    assert set(zip(events["video_id"], events["position"], strict=True)) == {("v1", 1), ("v2", 3)}


def test_a_tiny_site_and_an_empty_run(end):
    assert simulate(SiteConfig(users=1, videos=1, channels=1, days=2, activity=9), end).events.num_rows > 0
    assert Run(SMALL, end).advance(end).events.schema == simulate(SMALL, end).events.schema


def test_a_misspelt_setting_is_refused():
    with pytest.raises(ValidationError, match="fatique"):
        SiteConfig(fatique=0)
