"""The posterior, through a recommender on the trained site."""

import os
import shutil
import time
from copy import copy
from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import copy_of, videos

from nextwatch.serving import Recommender, audit, experiments
from nextwatch.serving.bayes import learner, learning, shelf, summaries
from nextwatch.serving.bayes.posterior import PRIOR
from nextwatch.store import clock, erasure, served
from nextwatch.store.clock import DAY, HOUR, SECOND
from nextwatch.store.errors import NextwatchError
from nextwatch.store.experiments.design import Arm
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.ingest import import_rows

ON = {"bayes.updates": True, "bayes.half_life_hours": 12}
NEW = ["hit", "miss", "unseen"]


class Shop:
    """Three new videos, and users who are asked about them."""

    def __init__(self, workspace):
        self.workspace, self.now = workspace, clock.now() + HOUR
        rows = [{"video_id": v, "channel_id": v, "duration_seconds": 300, "tags": [v], "language": "en"} for v in NEW]
        import_rows(workspace, "videos", rows, live=True)

    def show(self, recommender, users):
        """Gives the impressions of `hit` and `miss`, and the watches of `hit`, which are not sent yet."""
        shown = []
        for user in users:
            page = {"user_id": user, "request_id": recommender.rank(user, NEW).request_id, "timestamp": self.now}
            shown += [page | {"event": "impression", "video_id": video} for video in NEW[:2]]
        return shown, [row | {"event": "watch", "watch_seconds": 250} for row in shown[::2]]

    def send(self, rows, after=SECOND):
        self.now += after
        assert not import_rows(self.workspace, "events", rows, live=True).errors

    def factors(self, recommender):
        """What the posterior multiplies the new videos' predictions by."""
        with Recommender(self.workspace, {"bayes.updates": False}, learn=False) as plain:
            pages = [
                {i.video_id: i.expected_watch_seconds for i in r.rank("u1", NEW).items} for r in (recommender, plain)
            ]
        return np.array([pages[0][video] / pages[1][video] for video in NEW])


@pytest.fixture(scope="module")
def story(trained_folder, tmp_path_factory):
    """A workspace in which `hit` was watched and `miss` was not, and the factors at each step on the way."""
    shop, factors = Shop(copy_of(trained_folder, tmp_path_factory.mktemp("story"))), {}
    (shop.workspace.root / "nextwatch.toml").write_text("[serve.bayes]\nupdates = true\nhalf_life_hours = 12\n")
    with clock.replaced(lambda: shop.now), Recommender(shop.workspace, learn=False) as recommender:
        recommender.learn()
        factors["before"] = shop.factors(recommender)
        shown, watched = shop.show(recommender, [f"u{n}" for n in range(1, 61)])
        with mock.patch.object(FeatureStore, "join", side_effect=AssertionError("the feature log has them")):
            for step, rows, after in [("shown", shown, SECOND), ("watched", watched, HOUR), ("repeated", watched, 0)]:
                shop.send(rows, after)
                recommender.learn()
                factors[step] = shop.factors(recommender)
    shop.workspace.database.dispose()
    return shop, factors


@pytest.fixture
def taught(story, tmp_path):
    shop = copy(story[0])
    shop.workspace = copy_of(shop.workspace.root, tmp_path)
    with clock.replaced(lambda: shop.now):
        yield shop


def test_feedback_moves_predictions_once_it_has_had_time_to_come_and_only_once(story):
    shop, factors = story
    assert factors["shown"] == pytest.approx(factors["before"], rel=0.1)
    hit, miss, unseen = factors["watched"]
    assert hit > 2 * unseen > 2.5 * miss
    assert factors["repeated"] == pytest.approx(factors["watched"], rel=0.01)
    (summary,) = summaries(shop.workspace)
    assert (summary.model, summary.position) == ("m1", shop.workspace.log.head())
    assert (summary.rising[0].feature, summary.rising[0].value) == ("tags", "hit")


def test_it_outlasts_a_restart_is_made_again_from_the_event_log_and_runs_out(story, taught):
    expected = pytest.approx(story[1]["watched"], rel=0.02)
    with Recommender(taught.workspace, learn=False) as restarted:
        assert taught.factors(restarted) == expected
        (path,) = shelf.folder(taught.workspace).glob("*.npz")
        path.write_bytes(path.read_bytes()[:100])
        restarted.refresh()
        assert taught.factors(restarted) == pytest.approx(1)
        shutil.rmtree(taught.workspace.requests)
        assert learning.rebuild(taught.workspace) == 1
        restarted.refresh()
        assert taught.factors(restarted) == expected
        taught.now += 3 * DAY
        assert taught.factors(restarted) == pytest.approx(1)


def test_a_feature_that_an_erasure_took_out_of_the_feature_log_is_joined(story, taught):
    for path in served.files(taught.workspace):
        pq.write_table(pq.read_table(path).drop_columns("items.video_watches_1d"), path)
    assert learning.rebuild(taught.workspace) == 1
    with Recommender(taught.workspace, learn=False) as recommender:
        assert taught.factors(recommender) == pytest.approx(story[1]["watched"], rel=0.02)


def test_a_bot_moves_little_and_its_erasure_takes_that_back(story, taught):
    page = {"user_id": "the-bot", "video_id": "miss", "timestamp": taught.now - HOUR}
    pages = [page | {"request_id": f"r{n}"} for n in range(500)]
    with Recommender(taught.workspace, learn=False) as recommender:
        taught.send(
            [
                row | more
                for row in pages
                for more in ({"event": "impression"}, {"event": "watch", "watch_seconds": 80_000})
            ]
        )
        recommender.learn()
        hit, miss, unseen = taught.factors(recommender)
        assert hit > unseen > miss > 1.1 * story[1]["watched"][1]
        assert all(b"the-bot" not in path.read_bytes() for path in shelf.folder(taught.workspace).iterdir())
        erasure.erase(taught.workspace, ["the-bot"])
        recommender.learn()
        assert taught.factors(recommender)[1] < miss / 1.1


def test_one_recommender_learns_by_itself_for_all_and_another_takes_over(taught, monkeypatch):
    def wait_for_the_head(recommender):
        taught.send([{"event": "impression", "user_id": "u1", "video_id": "hit", "timestamp": taught.now}])
        for _ in range(1200):
            if (recommender.look("u1", 1, {})[1].posterior or "").startswith(f"{taught.workspace.log.head()}@"):
                return
            time.sleep(0.1)
        pytest.fail("The posterior never reached the head of the log.")

    monkeypatch.setattr(learning, "_REST_SECONDS", 0.05)
    with Recommender(taught.workspace) as first:
        wait_for_the_head(first)
        with Recommender(taught.workspace) as second:
            wait_for_the_head(second)
            assert not second._learning._learners
            first.close()
            wait_for_the_head(second)


def test_explored_items_say_so_keep_their_means_and_are_logged(taught, regular):
    short = {"duration_seconds": {"lt": 600}}
    with Recommender(taught.workspace, learn=False) as greedy:
        every = greedy.recommend(regular, 1000, filters=short).items
        usual = videos(greedy.recommend(regular, 8, filters=short))
    with Recommender(taught.workspace, {"bayes.explore": 0.25}, learn=False) as recommender:
        pages = [recommender.recommend(regular, 8, filters=short) for _ in range(10)]
        assert not any("explore" in item.sources for item in recommender.rank(regular, usual).items)
    means = {item.video_id: item.expected_watch_seconds for item in every}
    logged = served.requests(taught.workspace, more=["posterior", "explored"]).to_pylist()
    logged = {row["request_id"]: (row["posterior"], row["explored"]) for row in logged}
    for page in pages:
        assert [item.video_id for item in page.items if "explore" not in item.sources] == usual[:6]
        assert [item.expected_watch_seconds for item in page.items] == pytest.approx(
            [means[v] for v in videos(page)], rel=1e-4
        )
        explored = [place for place, item in enumerate(page.items, 1) if "explore" in item.sources]
        assert logged[page.request_id] == (summaries(taught.workspace)[0].version, explored)
    assert len({video for page in pages for video in videos(page)}) > 8
    assert audit(taught.workspace).mismatches == 0


def test_it_is_off_by_default_and_an_arm_can_turn_it_on(trained):
    with Recommender(trained, learn=False) as recommender:
        recommender.learn()
        assert "posterior" not in recommender.recommend("u1").seconds
        assert not shelf.folder(trained).exists()
        arms = [Arm(name="plain"), Arm(name="learning", settings=ON | {"bayes.hidden": 0})]
        experiments.start(trained, "bayes", [*arms, Arm(name="exploring", settings={"bayes.explore": 0.2})])
        recommender.learn()
        used = {(logged := recommender.look(f"u{n}", 1, {})[1]).arm: logged.posterior for n in range(1, 41)}
    assert used == {"plain": None, "learning": summaries(trained)[0].version, "exploring": "prior"}


def test_health_tells_of_the_stalest_posterior_in_use_even_one_that_was_never_made(taught):
    experiments.start(taught.workspace, "e", [Arm(name="a"), Arm(name="b", settings={"bayes.hidden": 0})])
    with Recommender(taught.workspace, learn=False) as recommender:
        wanted_at = taught.now
        taught.now += HOUR
        (live,) = shelf.folder(taught.workspace).glob("*.npz")
        shelf.put(live, PRIOR, replace(summaries(taught.workspace)[0], updated_at=taught.now))
        recommender.refresh()
        assert recommender.health().learned_at == wanted_at
        experiments.stop(taught.workspace)
        recommender.refresh()
        assert recommender.health().learned_at == taught.now


def test_where_watches_have_lately_come_late_more_of_a_young_impression_is_still_to_come(taught, monkeypatch):
    def open_share():
        recommender.learn()
        return summaries(taught.workspace)[0].open_share

    with Recommender(taught.workspace, learn=False) as recommender:
        taught.now += 2 * DAY
        shown, watched = taught.show(recommender, [f"u{n}" for n in range(1, 61)])
        taught.send(shown)
        taught.send([row | {"timestamp": taught.now + 2 * HOUR} for row in watched], after=4 * HOUR)
        taught.send(taught.show(recommender, [f"u{n}" for n in range(1, 61)])[0], after=HOUR)
        # Half of the impressions are an hour old, where the watches of the other half took two.
        assert open_share() > 0.35
        monkeypatch.setattr(learner, "_SETTLED", DAY)
        assert open_share() < 0.1


def test_a_stopped_arms_posterior_is_deleted_once_nothing_has_kept_it_up(taught):
    experiments.start(taught.workspace, "e", [Arm(name="a"), Arm(name="b", settings={"bayes.hidden": 0})])
    (live,) = shelf.folder(taught.workspace).glob("*.npz")
    with Recommender(taught.workspace, learn=False) as recommender:
        recommender.learn()
        experiments.stop(taught.workspace)
        recommender.learn()
        paths = list(live.parent.glob("*.npz"))
        assert len(paths) == 2
        for path in paths:
            os.utime(path, (0, 0))
        recommender.learn()
    assert list(live.parent.glob("*.npz")) == [live]


@pytest.mark.parametrize("name", ["nonsense", "region", "duration_seconds"])
def test_a_term_must_be_a_text_of_the_video(trained, name):
    with pytest.raises(NextwatchError, match=name):
        Recommender(trained, {f"bayes.terms.{name}": 0.3})
