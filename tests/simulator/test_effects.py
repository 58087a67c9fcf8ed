"""Each effect is measured from the public tables alone, on a site where every other effect is off."""

from functools import cache

import duckdb
import numpy as np
import pytest
from scipy.special import logit

from nextwatch.simulator import Run, SiteConfig, simulate
from nextwatch.store.clock import DAY

END = 1_800_000_000_000_000
SIZE = {"users": 1500, "videos": 600, "channels": 150, "days": 2, "activity": 0.6}

# For each strength: the impressions that it favours, and those that it does not.
CONTRASTS = {
    "language": ("own_language", "not own_language"),
    "recency": ("since_channel_watch < interval 12 hour", "since_channel_watch is null"),
    "fatigue": ("earlier_impressions = 0", "earlier_impressions >= 2"),
    "freshness": ("video_age < interval 1 day", "video_age > interval 20 day"),
    "intent": ("searched_for", "not searched_for"),
    "position_bias": ("position = 1", "position >= 5"),
    "surface_gap": ("surface = 'home'", "surface = 'related'"),
}
OFF = dict.fromkeys([*CONTRASTS, "taste", "quality", "eagerness"], 0.0)

IMPRESSIONS = """
create table impressions as
with log as (select * from events left join videos using (video_id)),
     watches as (select * from log where event = 'watch'),
     topics as (select distinct tags[1] as topic, unnest(tags[2:]) as word from videos),
     searches as (select * from events join topics on starts_with(query, word)),
     shown as (select * from log where event = 'impression')
select shown.position, shown.surface, shown.tags[1] as topic, shown.language, users.gender,
       users.language as user_language, shown.language = users.language as own_language,
       clicks.event is not null as clicked,
       rank() over (partition by shown.user_id, shown.video_id order by shown.timestamp) - 1
           as earlier_impressions,
       shown.timestamp - watches.timestamp as since_channel_watch,
       shown.timestamp - shown.published_at as video_age,
       searches.topic = shown.tags[1] as searched_for
from shown
join users using (user_id)
left join (from events where event = 'click') clicks using (request_id, video_id)
asof left join watches on watches.user_id = shown.user_id and watches.channel_id = shown.channel_id
    and watches.timestamp < shown.timestamp
asof left join searches on searches.user_id = shown.user_id and searches.timestamp < shown.timestamp
"""


@cache
def site_log(**settings: float) -> duckdb.DuckDBPyConnection:
    simulation = simulate(SiteConfig(**SIZE, **settings), END)
    log = duckdb.connect(config={"threads": 1})
    for name in ("events", "videos", "users"):
        log.register(name, getattr(simulation, name))
    return log.execute(IMPRESSIONS)


def only(*strengths: str) -> duckdb.DuckDBPyConnection:
    return site_log(**{name: 0.0 for name in OFF if name not in strengths})


def click_rate(log: duckdb.DuckDBPyConnection, where: str = "true") -> float:
    count, rate = log.sql(f"select count(*), avg(clicked::int) from impressions where {where}").fetchall()[0]
    assert count > 500
    return rate


def lift(log: duckdb.DuckDBPyConnection, strength: str) -> float:
    favoured, other = CONTRASTS[strength]
    return click_rate(log, favoured) / click_rate(log, other)


@pytest.mark.parametrize("strength", CONTRASTS)
def test_an_effect_shows_in_the_log_and_vanishes_at_zero(strength):
    assert lift(only(strength), strength) > 1.3
    assert lift(only(), strength) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("strength", ["language", "recency", "fatigue"])
def test_the_main_effects_show_through_all_the_others(strength):
    assert lift(site_log(), strength) > 1.3


def test_a_channel_habit_fades():
    log = only("recency")
    hot = click_rate(log, "since_channel_watch < interval 3 hour")
    warm = click_rate(log, "since_channel_watch > interval 1 day")
    assert hot - 0.1 > warm > click_rate(log, "since_channel_watch is null") + 0.05


def test_a_related_language_comes_between_ones_own_and_the_rest():
    log, romance = only("language"), "('es', 'pt', 'fr')"
    own = click_rate(log, "own_language")
    related = click_rate(log, f"user_language in {romance} and language in {romance} and not own_language")
    unrelated = click_rate(log, f"user_language in {romance} and language not in {romance}")
    assert own > 1.3 * related > 1.3**2 * unrelated


def test_demographics_tell_of_taste():
    gap = """
    select avg(abs(gap)) from (
        select avg(clicked::int) filter (gender = 'female')
             - avg(clicked::int) filter (gender = 'male') as gap
        from impressions group by topic)
    """
    assert only("taste").sql(gap).fetchall()[0][0] > 2 * only().sql(gap).fetchall()[0][0]


@pytest.mark.parametrize(("click_logit", "low", "high"), [(-4.4, 0.005, 0.015), (1.0, 0.4, 0.5)])
def test_the_intercept_moves_the_click_rate(click_logit, low, high):
    events = simulate(SiteConfig(days=0.5, click_logit=click_logit), END).events["event"].to_pylist()
    assert low < events.count("click") / events.count("impression") < high


def test_the_default_click_rate_is_about_a_fifth():
    assert 0.15 < click_rate(site_log()) < 0.25


def test_a_shift_in_taste_moves_the_topics_that_it_names():
    run = Run(SiteConfig(**SIZE), END)

    def log_odds_by_topic():
        truth = run.advance(run.now + DAY).truth
        topics = run.site.videos.topic[[int(video[1:]) - 1 for video in truth["video_id"].to_pylist()]]
        return np.bincount(topics, logit(truth["click_probability"].to_numpy())) / np.bincount(topics)

    before, change = log_odds_by_topic(), run.site.shift_tastes(2)
    assert (change.mean(), change.std()) == pytest.approx((0, 2))
    assert np.corrcoef(log_odds_by_topic() - before, change)[0, 1] > 0.95
