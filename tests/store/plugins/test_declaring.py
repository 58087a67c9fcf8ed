"""Declaring features of one's own, and applying them."""

import pandas as pd
import pytest
from feast import FeatureService, Field, RequestSource
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Float64, Int64, String
from helpers import HOUR, SECOND, T, event

from nextwatch.store.declare import (
    Count,
    Last,
    Latest,
    LogSource,
    Max,
    Mean,
    Sum,
    context_view,
    entity,
    transform,
    view,
)
from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import registry

AT = T + HOUR
events, videos = LogSource("events"), LogSource("videos")
user, video = entity("user", "user_id"), entity("video", "video_id")


@pytest.fixture
def plays():
    return view("plays", events, by=user, played=Sum("watch_seconds"))


@pytest.fixture
def site(site):
    site.add(event("watch", T, watch_seconds=10, device="tv"), event("watch", T + SECOND, watch_seconds=20))
    site.feast.materialize_incremental(site.now)
    return site


def test_a_changed_constant_or_helper_changes_the_feature(site, plays):
    def double(x):
        return x * 2

    def halve(x):
        return x / 2

    def declare(helper, offset):
        @transform(plays)
        def scaled(played):
            return {"scaled_play": helper(played) + offset}

        return scaled

    for helper, offset, expected in (double, 1, 61), (double, 2, 62), (halve, 2, 17):
        site.feast.apply([plays, declare(helper, offset)])
        assert site.value("scaled:scaled_play", AT) == expected


def test_a_transform_of_absent_context_takes_an_empty_frame(site, plays):
    request = context_view("request", surface=String)

    @transform(plays, request)
    def at_home(played, surface):
        return {"home_play": played * (surface == "home")}

    site.feast.apply([plays, request, at_home])
    assert site.value("at_home:home_play", AT, surface="home") == 30
    empty = pd.DataFrame([{"user_id": "u", "event_timestamp": AT}])[:0]
    assert site.offline(["at_home:home_play"], empty).to_arrow()["home_play"].to_pylist() == []


def test_one_name_for_two_helpers_is_refused(plays):
    def times(factor):
        def multiply(x):
            return x * factor

        return multiply

    double, triple = times(2), times(3)

    def sixfold(played):
        return {"six": double(triple(played))}

    with pytest.raises(NextwatchError, match="two different things named multiply"):
        transform(plays)(sixfold)


def test_a_transform_that_depends_on_its_batch_is_refused(plays):
    def centred(played):
        return {"centred_play": played - played.mean()}

    with pytest.raises(NextwatchError, match="centred:centred_play differs between a row alone and in a batch"):
        transform(plays)(centred)


def test_a_transform_must_take_what_its_sources_have(plays):
    def typo(playd):
        return {"same": playd}

    with pytest.raises(NextwatchError, match="takes playd, which its sources lack"):
        transform(plays)(typo)


def test_feasts_own_on_demand_views_run_on_both_paths(site, plays):
    boost = RequestSource(name="boosting", schema=[Field(name="boost", dtype=Int64)])

    @on_demand_feature_view(sources=[plays, boost], schema=[Field(name="product", dtype=Float64)], mode="pandas")
    def in_pandas(inputs: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({"product": inputs["played"] * inputs["boost"]})

    @on_demand_feature_view(sources=[plays, boost], schema=[Field(name="total", dtype=Float64)], mode="python")
    def in_python(inputs: dict) -> dict:
        return {"total": [a + b for a, b in zip(inputs["played"], inputs["boost"], strict=True)]}

    site.feast.apply([plays, boost, in_pandas, in_python])
    refs = ["in_pandas:product", "in_python:total"]
    rows = [{"user_id": "u", "boost": 2}, {"user_id": "nobody", "boost": 3}]
    assert site.both(refs, rows, AT) == {"product": [60, 0], "total": [32, 3]}
    with pytest.raises(NextwatchError, match="need the request value boost"):
        site.online(refs, [{"user_id": "u"}])


def test_an_entity_of_ones_own_is_backfilled_and_takes_long_values(site):
    device, long = entity("device", "device"), "d" * 600
    site.feast.apply([device, view("by_device", events, by=device, mean_play=Mean("watch_seconds"))])
    site.add(event("watch", T, watch_seconds=4, device=long), event("watch", T, watch_seconds=6, device=long + "2"))
    rows = [{"device": name} for name in ("tv", long, long + "2", "phone")]
    assert site.both(["by_device:mean_play"], rows, AT) == {"mean_play": [10, 4, 6, None]}


def test_a_key_can_be_looked_up_in_a_column_of_ones_own(site):
    studio = entity("studio", "studio", looked_up_in=videos)
    site.feast.apply([studio, view("by_studio", events, by=studio, studio_plays=Count(on="play"))])
    site.add({"video_id": "v", "studio": "north"}, {"video_id": "w", "studio": "north"}, table="videos")
    assert site.value("by_studio:studio_plays", AT, video_id="w") == 2


def test_titles_give_tokens_in_the_catalogue_and_in_events(site):
    site.feast.apply(
        [
            view("titles", videos, by=video, title_words=Latest("title_tokens", items=3)),
            view("seen_titles", events, by=user, seen_words=Last("title_tokens", n=2)),
        ]
    )
    site.add({"video_id": "v", "title": "小猫 Cats 2"}, table="videos")
    site.add(event("click", T, title="Big Red Dog"))
    assert site.value("titles:title_words", AT) == ["小", "猫", "cats"]
    assert site.value("seen_titles:seen_words", AT) == ["red", "dog"]


def test_text_that_looks_like_sql_stays_text(site):
    sql = "'; drop table events; --\""
    features = {"matches": Count(on=sql.lower(), where={"note": sql}), "odd": Latest(sql), "last_note": Latest("note")}
    site.feast.apply([view("notes", events, by=user, **features, by_odd_column=Count(where={sql: sql}))])
    site.add(event(sql, T, sql, sql, note=sql), event(sql, T - SECOND, sql, sql, note="other"))
    refs = ["notes:matches", "notes:odd", "notes:last_note", "notes:by_odd_column"]
    assert list(site.both(refs, [{"user_id": sql}], AT).values()) == [[1], [None], [sql], [0]]


@pytest.mark.parametrize(
    ("source", "by", "features", "message"),
    [
        (events, user, {"times_watched": Count()}, "bad:times_watched and user_video_events:times_watched"),
        (events, user, {"video_id": Latest("video_id")}, "bad:video_id and a join key"),
        (events, user, {"x": Sum("query")}, "bad:x needs numbers, and query holds text"),
        (events, user, {"x": Max("surface")}, "bad:x needs numbers"),
        (events, user, {"x": Last("labels", dtype="text[]")}, "bad:x reads labels as a list"),
        (events, user, {"x": Count(where={"query_tokens": "cats"})}, "bad:x filters on query_tokens"),
        (videos, video, {"x": Count()}, "must be Latest"),
    ],
)
def test_a_view_that_cannot_be_computed_is_refused_and_nothing_is_stored(site, source, by, features, message):
    before = registry.current_version(site.workspace.database)
    with pytest.raises(NextwatchError, match=message):
        site.feast.apply([view("bad", source, by=by, **features)])
    assert registry.current_version(site.workspace.database) == before


def test_context_cannot_take_the_name_of_a_key_that_is_looked_up(site):
    with pytest.raises(NextwatchError, match="interface:language and a join key"):
        site.feast.apply([context_view("interface", language=String)])


def test_a_filter_that_the_scorer_would_ignore_is_refused(site):
    renamed = view("seen", events, by=[user, video], times_seen=Count(on="watch"))
    with pytest.raises(NextwatchError, match="acts on times_watched, times_disliked, available only"):
        site.feast.apply([renamed, FeatureService(name="filters", features=[renamed])])
