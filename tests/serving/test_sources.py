from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc
import pytest
from helpers import videos, watch

from nextwatch.serving import Recommender, audit
from nextwatch.serving.retrieval import charts, newcomers
from nextwatch.serving.retrieval.candidates import Source, gather
from nextwatch.store import clock
from nextwatch.store.catalogue import Catalogue
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import import_rows, undo_import


@pytest.fixture
def recommender(trained):
    with Recommender(trained, {"candidates": 40}) as recommender:
        yield recommender


def column(site, name):
    return dict(zip(site.videos["video_id"].to_pylist(), site.videos[name].to_pylist(), strict=True))


def listing(name, quota, rows):
    return Source(name, quota, lambda count: np.array(rows[:count], np.int32))


def test_each_source_gets_its_quota_and_the_first_makes_up_the_rest():
    sources = [listing("a", 2, [0, 1, 2, 3, 4, 5]), listing("b", 2, [9, 2, 8]), listing("c", 1, [])]
    found = gather(sources, 5, 6, lambda rows: rows != 1)
    assert found.rows.tolist() == [0, 2, 9, 3, 4]
    given = {name: found.rows[own].tolist() for name, own in found.sources.items()}
    assert given == {"a": [0, 2, 3, 4], "b": [2, 9], "c": []}


@pytest.mark.parametrize(("watched", "expected"), [(600, [600, 601, 602, 603, 604]), (998, [998, 999])])
def test_the_search_widens_past_what_was_watched_and_adds_no_filler(watched, expected):
    found = gather([listing("a", 5, range(1000))], 5, 1000, lambda rows: rows >= watched)
    assert found.rows.tolist() == expected


def test_the_search_widens_by_what_was_dropped_and_asks_no_source_that_is_not_needed():
    seen = []
    sources = [listing("a", 100, range(10_000)), listing("b", 0, range(10_000, 20_000))]
    found = gather(sources, 100, 20_000, lambda rows: seen.append(len(rows)) or rows % 2 == 1)
    assert found.rows.tolist() == list(range(1, 200, 2))
    assert seen == [114, 230]
    short = gather([listing("a", 5, [0, 1]), listing("b", 0, range(2, 1000))], 5, 1000, lambda rows: rows > 0)
    assert short.rows.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("watched", [600, 2000, 5000])
def test_the_other_sources_do_not_stand_in_for_a_first_one_whose_top_was_watched(watched):
    sources = [listing("model", 350, range(50_000)), listing("others", 150, range(50_000, 100_000))]
    found = gather(sources, 500, 100_000, lambda rows: rows >= watched)
    assert found.rows.tolist() == [*range(watched, watched + 350), *range(50_000, 50_150)]


def test_a_chart_updated_bit_by_bit_is_the_chart_made_from_nothing(workspace, monkeypatch):
    monkeypatch.setattr(charts, "_DEPTH", 6)
    random = np.random.default_rng(0)
    import_rows(workspace, "videos", [{"video_id": n, "language": "abc"[n % 3]} for n in range(90)])
    catalogue = Catalogue(workspace.log)
    catalogue.follow(workspace.log.head())
    chart, keys, languages = charts.Chart(catalogue), np.full(90, np.nan), catalogue.values("language").array[:90]
    for _ in range(200):
        rows = random.choice(90, 12, replace=False).astype(np.int32)
        keys[rows] = np.where(random.random(12) < 0.3, np.nan, random.random(12))
        chart.update(rows, keys[rows])
        allowed, count, language = random.random(90) < 0.6, random.integers(1, 9), random.choice([None, 0, 1, 2])
        listed = [r for r in range(90) if allowed[r] and keys[r] == keys[r] and language in (None, languages[r])]
        assert chart.top(count, language, allowed).tolist() == sorted(listed, key=lambda row: -keys[row])[:count]


def test_candidates_come_from_every_source_and_the_funnel_adds_up(recommender, regular):
    answer = recommender.recommend(regular, 40, explain=True)
    given = Counter(source for item in answer.items for source in item.sources)
    assert given.keys() == {"model", "similar", "trending", "fresh"} and given["model"] >= 28
    funnel = recommender.recommend(regular, 5, explain=True).funnel
    for before, stage in pairwise(funnel):
        assert stage.kept == before.kept - stage.dropped
    kept = {stage.stage: stage.kept for stage in funnel}
    assert (kept["quotas"], kept["ranking"]) == (40, 5)


def test_an_unknown_user_gets_what_is_trending_in_their_language(recommender, trained, site):
    languages = column(site, "language")
    language = Counter(languages.values()).most_common(2)[1][0]
    import_rows(trained, "users", [{"user_id": "signed up", "language": language}], live=True)
    for answer in (
        recommender.recommend("stranger", 5, language=f"{language.upper()}-XX"),
        recommender.recommend("signed up", 5),
    ):
        assert [(languages[item.video_id], item.sources) for item in answer.items] == [(language, ("trending",))] * 5
    assert len(recommender.recommend("stranger", 5, language="unheard of").items) == 5


def test_a_video_that_takes_off_is_trending_at_the_next_refresh(trained):
    with Recommender(trained) as recommender:
        rows = [{"user_id": n, "video_id": "viral", "timestamp": clock.now()} for n in range(500)]
        import_rows(trained, "events", rows, live=True)
        recommender.refresh()
        assert videos(recommender.recommend("stranger", 1)) == ["viral"]


def test_a_video_added_a_moment_ago_is_retrieved_and_ranked_unless_it_is_yet_to_be_published(
    recommender, trained, regular
):
    tomorrow = clock.now() + clock.DAY
    import_rows(trained, "videos", [{"video_id": "new"}, {"video_id": "soon", "published_at": tomorrow}], live=True)
    waiting = [{"video_id": n} | ({"available": False} if n % 2 else {"published_at": tomorrow}) for n in range(40)]
    import_rows(trained, "videos", waiting, live=True)
    items = {item.video_id: item for item in recommender.recommend(regular, 40).items}
    assert "fresh" in items["new"].sources and items["new"].expected_watch_seconds > 0
    assert "soon" not in videos(recommender.recommend(regular, 1000))
    assert len(recommender.related("new", 5).items) == 5
    with clock.replaced(lambda: tomorrow):
        assert "soon" in videos(recommender.recommend(regular, 1000))


def test_a_new_video_is_indexed_by_its_content(recommender, trained, site):
    twin = next(row for row in site.videos.to_pylist() if row["video_id"] == videos(recommender.related("v1", 1))[0])
    position = import_rows(trained, "videos", [twin | {"video_id": "twin"}]).position
    found = {item.video_id: item.sources for item in recommender.related("v1", 30).items}
    assert found["twin"] == ("similar",)
    assert recommender.related("twin", 1).items[0].sources == ("similar",)
    undo_import(trained, position)
    assert "twin" not in videos(recommender.related("v1", 1000))


def test_of_many_new_videos_a_share_is_scored_and_the_latest_always(trained, site, regular, monkeypatch):
    for name, value in {"_FEW": 200, "_REACH": 5, "_LEAST_REACH": 200, "_MOST_LOOSE": 50}.items():
        monkeypatch.setattr(newcomers, name, value)
    rows = site.videos.to_pylist()
    flood = [row | {"video_id": f"{row['video_id']}-{n}"} for n in range(8) for row in rows]
    position = import_rows(trained, "videos", flood).position
    with Recommender(trained, {"candidates": 40, "quotas.fresh": 0}) as recommender:
        inventory = recommender._state.lineup.models[0].inventory
        query = inventory.newcomers.videos.vectors[0].copy()

        def scored():
            return inventory.catalogue.ids.decode(inventory.newcomers.scores(query, 20, None)[0]).tolist()

        near = scored()
        assert 200 <= len(near) < 300
        far = next(row for row in flood if row["video_id"] not in near)
        late = [far | {"video_id": "late"}, far | {"title": "Edited"}, {"video_id": near[0], "title": "Edited"}]
        import_rows(trained, "videos", [row | {"published_at": None} for row in late], live=True)
        only = {"video_id": [far["video_id"], near[1]]}
        assert sorted(videos(recommender.recommend(regular, 5, filters=only))) == sorted(only["video_id"])
        assert sorted(scored()) == sorted([*near, "late", far["video_id"]])
        assert len(recommender.recommend(regular, 1000).items) == 1000

        undo_import(trained, position)
        recommender.refresh()
        assert sorted(scored()) == sorted(["late", far["video_id"], near[0]])


def test_what_is_hidden_disliked_or_watched_comes_from_no_source(recommender, trained, regular):
    seed = "v1"
    asks = [
        lambda: recommender.recommend(regular, 1000),
        lambda: recommender.recommend(regular, 10),
        lambda: recommender.related(seed, 1000, user_id=regular),
    ]
    hidden, disliked, watched = gone = [video for video in videos(asks[1]()) if video != seed][:3]
    import_rows(trained, "videos", [{"video_id": hidden, "available": False}], live=True)
    watch(trained, regular, [disliked], event="dislike")
    watch(trained, regular, [watched])
    assert all(videos(ask()) and not set(gone) & set(videos(ask())) for ask in asks)
    assert hidden not in videos(recommender.recommend("stranger", 1000)) + videos(recommender.related(seed, 1000))
    dropped = {stage.stage: stage.examples for stage in recommender.recommend(regular, 1000, explain=True).funnel}
    assert (dropped["unavailable"], dropped["disliked"]) == ([hidden], [disliked])


def test_related_videos_are_alike_and_a_user_reorders_them(recommender, trained, site, regular):
    languages, watches = column(site, "language"), site.events.filter(pc.field("event") == "watch")
    seeds = [video for video, _ in Counter(watches["video_id"].to_pylist()).most_common(20)]
    alike = np.mean([languages[v] == languages[seed] for seed in seeds for v in videos(recommender.related(seed, 5))])
    assert alike > 2 * np.mean([languages[video] == languages[seed] for seed in seeds for video in languages])

    plain, personal = recommender.related(seeds[0], 5), recommender.related(seeds[0], 5, user_id=regular)
    for answer in plain, personal:
        scores = [item.score for item in answer.items]
        assert scores == sorted(scores, reverse=True) and seeds[0] not in videos(answer)
    assert plain.items[0].score <= 1.0001 and personal.items[0].score == personal.items[0].expected_watch_seconds
    recommender.close()
    assert audit(trained).mismatches == 0


def test_pages_repeat_nothing_and_end_when_all_has_been_shown(recommender, trained, regular):
    everything, shown, cursor = videos(recommender.recommend(regular, 1000)), [], None
    with Recommender(trained) as other_worker:
        for worker in [recommender, other_worker] * 4:
            answer = worker.recommend(regular, 45, cursor=cursor)
            shown += videos(answer)
            if (cursor := answer.cursor) is None:
                break
    assert cursor is None and sorted(shown) == sorted(everything)
    for bad in "", "c1", "c1AAA", "AAAAAAAA", "c1é":
        with pytest.raises(NextwatchError, match="cursor"):
            recommender.recommend(regular, cursor=bad)


def test_filters_fill_k_from_the_whole_catalogue(recommender, trained, site):
    watch(trained, "u", ["v1"])
    lengths = column(site, "duration_seconds")
    longest = sorted(lengths.keys() - {"v1"}, key=lengths.get)[-7:]
    filters = {"duration_seconds": {"gte": lengths[longest[0]]}}
    for ask in recommender.recommend, lambda user, k, **more: recommender.related("v1", k, user_id=user, **more):
        assert len(set(videos(ask("u", 5, filters=filters))) & set(longest)) == 5
        assert sorted(videos(ask("u", 10, filters=filters))) == sorted(longest)
        assert ask("u", 10, filters={"language": "none"}).items == []


def test_a_source_feature_that_is_not_declared_is_named(trained):
    with pytest.raises(NextwatchError, match="no feature video_likes"):
        Recommender(trained, {"features.trending": ["video_likes"]})
