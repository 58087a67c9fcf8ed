import pyarrow.compute as pc
import pytest

from nextwatch.simulator import SiteConfig, simulate
from nextwatch.store.clock import DAY

END, SMALL = 20_000 * DAY, {"users": 400, "videos": 200, "channels": 20, "days": 6}


def test_users_see_the_top_of_what_was_served_and_click_only_there():
    events = simulate(SiteConfig(**SMALL, scroll=0.7, log_served=True, late_share=0), END).events.to_pandas()
    served, seen, clicks = (events[events.event == kind] for kind in ("served", "impression", "click"))
    shares = seen.position.value_counts().sort_index() / served.position.value_counts().sort_index()
    assert shares.tolist() == pytest.approx([0.7**slot for slot in range(8)], abs=0.04)
    assert len(clicks.merge(seen, on=["request_id", "video_id"])) == len(clicks) > 0


def test_conversions_come_days_late_as_often_as_the_truth_says_and_change_nothing_else():
    plain, site = (simulate(SiteConfig(**SMALL, convert_rate=rate, convert_days=2), END) for rate in (0, 1))
    assert site.events.filter(pc.field("event") != "convert") == plain.events
    truth, converts = site.truth.to_pandas(), site.events.filter(pc.field("event") == "convert").to_pandas()
    closed = truth[truth.timestamp.astype("int64") < END - 2.3 * DAY]
    arrived = closed.merge(converts, on=["request_id", "video_id"])
    assert len(arrived) == pytest.approx(closed.convert_probability.sum(), rel=0.1)
    assert (arrived.timestamp_y - arrived.timestamp_x).dt.total_seconds().mean() == pytest.approx(49_400, rel=0.15)
