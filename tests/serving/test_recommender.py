from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from helpers import videos, watch

from nextwatch.serving import Recommender, audit, score
from nextwatch.store import clock
from nextwatch.store.errors import NextwatchError
from nextwatch.store.ingest import import_rows
from nextwatch.store.workspace import Workspace


@pytest.fixture
def recommender(trained):
    with Recommender(trained) as recommender:
        yield recommender


def test_items_are_unwatched_and_ordered_by_expected_watch_time(recommender, site, regular):
    is_watch = (pc.field("user_id") == regular) & (pc.field("watch_seconds") >= 3)
    watched = set(site.events.filter(is_watch)["video_id"].to_pylist())
    answer = recommender.recommend(regular, 1000)
    seconds = [item.expected_watch_seconds for item in answer.items]
    assert watched and set(videos(answer)) == set(site.videos["video_id"].to_pylist()) - watched
    assert seconds == sorted(seconds, reverse=True)


def test_recommendations_are_truly_worth_more_than_the_average_video(recommender, site):
    users, catalogue, now = [f"u{n}" for n in range(1, 41)], site.videos["video_id"].to_pylist(), clock.now()

    def worth(choose):
        pairs = [(user, video) for user in users for video in choose(user)]
        return site.site.truth(*map(list, zip(*pairs, strict=True)), now).expected_watch_seconds.mean()

    assert worth(lambda user: videos(recommender.recommend(user, 5))) > 2 * worth(lambda user: catalogue)


def test_a_write_by_another_process_shows_in_the_next_request(recommender, trained):
    first, second, third = videos(recommender.recommend("u1", 3))
    elsewhere = Workspace(trained.root)
    watch(elsewhere, "u1", [first])
    watch(elsewhere, "u1", [third], seconds=1)
    import_rows(elsewhere, "videos", [{"video_id": second, "available": False}])
    assert {first, second, third} & set(videos(recommender.recommend("u1", 1000))) == {third}


def test_a_user_who_has_watched_all_the_nearest_videos_still_gets_k(trained):
    with Recommender(trained, {"candidates": 10}) as recommender:
        everything = videos(recommender.recommend("keen", 1000))
        watch(trained, "keen", everything[7:])
        assert set(videos(recommender.recommend("keen", 5))) < set(everything[:7])
        assert len(recommender.recommend("keen", 5).items) == 5
        assert len(recommender.recommend("keen", 10).items) == 7


def test_a_row_alone_and_in_a_batch_of_500_has_the_same_features_and_score(recommender, frozen_clock):
    batch = recommender.rank("u2", [f"v{n}" for n in range(500)], explain=True).items
    assert len(batch) == 500
    for item in batch[::50]:
        (alone,) = recommender.rank("u2", [item.video_id], explain=True).items
        assert alone.features == item.features
        assert alone.score == pytest.approx(item.score, rel=1e-4)


def test_offline_scores_are_the_online_ones_in_input_order(recommender, trained, frozen_clock):
    online = {item.video_id: item.score for item in recommender.recommend("u3", 20, surface="related").items}
    order = [*sorted(online), min(online)]
    rows = [{"user_id": "u3", "video_id": v, "timestamp": frozen_clock, "surface": "related"} for v in order]
    scored = score(trained, rows)
    assert scored["video_id"].to_pylist() == order
    assert scored["score"].to_pylist() == pytest.approx([online[video] for video in order], rel=1e-4)


def test_context_defaults_to_what_training_usually_had(recommender):
    def surface(**context):
        return recommender.recommend("u1", 1, explain=True, **context).items[0].features["request:surface"]

    assert (surface(), surface(surface="related")) == ("home", "related")


def test_threads_share_a_recommender_while_events_arrive(recommender, trained):
    def work(number):
        if number % 10 == 0:
            watch(trained, f"u{number}", [f"v{number}"])
        return len(recommender.recommend(f"u{number}", 5).items)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(1, 61))) == {5}
    recommender.close()
    report = audit(trained)
    assert (report.requests, report.mismatches) == (60, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"k": 0}, "from 1 to 1,000"), ({"user_id": "x" * 257}, "256 bytes"), ({"device": "tv"}, "declares: surface")],
)
def test_bad_requests_are_named(recommender, arguments, message):
    with pytest.raises(NextwatchError, match=message):
        recommender.recommend(**{"user_id": "u1"} | arguments)


def test_with_no_model_it_says_to_train(workspace):
    with pytest.raises(NextwatchError, match="nextwatch train"):
        Recommender(workspace)


def test_a_user_who_has_watched_everything_gets_nothing(recommender, trained):
    watch(trained, "keen", videos(recommender.recommend("keen", 1000)))
    assert recommender.recommend("keen").items == recommender.rank("keen", []).items == []
    recommender.close()
    assert audit(trained).mismatches == 0


def test_scoring_adds_columns_and_leaves_the_users_own_as_they_were(trained, tmp_path):
    given = pa.table({"userId": ["u1"], "video_id": ["v1"], "My Label": [1], "score": [0.5]})
    pq.write_table(given, tmp_path / "in.parquet")
    pyarrow.csv.write_csv(given, tmp_path / "in.csv")
    names = ["userId", "video_id", "My Label", "original_score", "user_id", "expected_watch_seconds", "score"]
    sources = {
        given.to_pandas: 1,
        given.to_pylist: 1,
        lambda: tmp_path / "in.parquet": 1,
        lambda: tmp_path / "in.csv": "1",
    }
    for source, label in sources.items():
        scored = score(trained, source())
        assert (scored.column_names, scored["My Label"].to_pylist()) == (names, [label])
