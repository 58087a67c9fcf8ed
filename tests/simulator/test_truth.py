import copy
import math

import numpy as np
import pytest

from nextwatch.simulator import Run, SiteConfig
from nextwatch.store.clock import DAY


@pytest.mark.parametrize(
    ("expected", "observed"),
    [
        ("click_probability", "(watch_seconds is not null)::int"),
        ("expected_watch_seconds", "coalesce(watch_seconds, 0)"),
    ],
)
def test_outcomes_agree_with_the_truth_in_every_fifth_of_its_range(log, expected, observed):
    # Long watches near the end are still playing, so the last day is left out.
    fifths = log.sql(f"""
        select avg(error), stddev(error) / sqrt(count(*)) from (
            select {observed} - {expected} as error, ntile(5) over (order by {expected}) as fifth
            from truth left join watch using (request_id, video_id)
            where truth.timestamp < (select max(timestamp) - interval 1 day from truth))
        group by fifth
    """).fetchall()
    assert len(fifths) == 5
    assert all(abs(error) < 3.5 * standard_error for error, standard_error in fifths)


def test_truth_has_the_rows_of_the_impressions(simulation):
    keys = ["request_id", "user_id", "video_id", "timestamp"]
    impressions = simulation.events.filter(np.asarray(simulation.events["event"]) == "impression")
    assert simulation.truth.select(keys).equals(impressions.select(keys))


def test_longer_videos_are_watched_for_longer_but_less_completely(log):
    seconds, share, most = log.sql("""
        select corr(ln(duration_seconds), watch_seconds),
               corr(ln(duration_seconds), watch_seconds / duration_seconds),
               max(watch_seconds / duration_seconds)
        from watch join videos using (video_id)
    """).fetchall()[0]
    assert seconds > 0.3
    assert share < -0.15
    assert most <= 1


def test_the_site_values_a_pair_as_the_next_page_does(end):
    run = Run(SiteConfig(users=500, videos=200, channels=40, activity=2, search_share=0, late_share=0), end)
    run.advance(end + DAY)
    before = copy.deepcopy(run.site)
    later = run.advance(run.now + DAY // 4)

    events, truth = later.events.to_pandas(), later.truth.to_pandas()
    shown = events[events.event == "impression"].reset_index()
    first = ~shown.user_id.duplicated() & (shown.surface == "home")
    truth = truth[first & (shown.timestamp.astype("int64") > end + DAY + DAY // 24)]
    click, seconds = before.truth(
        truth.user_id.tolist(), truth.video_id.tolist(), truth.timestamp.astype("int64").to_numpy()
    )
    assert len(truth) > 50
    np.testing.assert_allclose(click, truth.click_probability)
    np.testing.assert_allclose(seconds, truth.expected_watch_seconds)


def test_fatigue_a_habit_and_a_rewatch_worked_by_hand(end):
    site = Run(SiteConfig(users=1, videos=1, channels=1), end).site
    first = np.array([0])

    def logit() -> float:
        (click,), _ = site.truth(["u1"], ["v1"], end)
        return math.log(click / (1 - click))

    untouched = logit()
    for _ in range(3):
        site.memory.add_impressions(first, first)
    assert logit() - untouched == pytest.approx(-0.8 * math.log(4))
    site.memory.add_watches(first, first, first, np.array([end - DAY]))
    assert logit() - untouched == pytest.approx(-0.8 * math.log(4) + 1.5 / 2 - 2)


def test_a_video_is_worth_nothing_before_it_is_published(simulation, end):
    newest = simulation.videos["video_id"][-1].as_py()
    click, seconds = simulation.site.truth(["u1"] * 2, [newest] * 2, np.array([end - DAY, end]))
    assert click[0] == seconds[0] == 0
    assert click[1] > 0 and seconds[1] > 0


def test_bad_pairs_are_refused(simulation, end):
    with pytest.raises(ValueError, match="no video_id 'v0'"):
        simulation.site.truth(["u1", "u1"], ["v1", "v0"], end)
    with pytest.raises(ValueError, match="1 user ids and 2 video ids"):
        simulation.site.truth(["u1"], ["v1", "v2"], end)
