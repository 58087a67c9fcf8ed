"""The tests alter the logged values, so that a value shows whether it was read or recomputed."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from nextwatch.serving import Recommender
from nextwatch.store import clock, served
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.fit import Distribution
from nextwatch.store.features.plan import Plan
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import import_rows, undo_import
from nextwatch.training import as_served
from nextwatch.training.samples import REQUEST, Samples, request_keys


class Page:
    """Two videos, served and then seen three times. The third row names a request that was never served."""

    def __init__(self, workspace, user):
        self.store = FeatureStore(workspace)
        with Recommender(workspace) as recommender:
            self.answer = recommender.recommend(user, 2, explain=True, surface="home")
        videos = [item.video_id for item in self.answer.items]
        seen = [
            {"user_id": user, "video_id": video, "event": "impression", "timestamp": clock.now() - tick * clock.SECOND}
            for video in videos
            for tick in range(3)
        ]
        import_rows(workspace, "events", seen, live=True)
        ids = pa.array([self.answer.request_id] * 2 + ["another"])
        rows = {"user_id": Texts.of([user] * 3), "video_id": Texts.of([videos[1], videos[0], videos[0]])}
        rows |= {"event_timestamp": columns.times([clock.now() + clock.SECOND] * 3), REQUEST: request_keys(ids)}
        self.rows = Samples(rows | {"surface": Texts.of(["home"] * 3)})
        self.shown = [item.features["user_video:impression_count"] for item in self.answer.items][::-1]

    def alter(self, *features):
        (path,) = served.files(self.store.workspace)
        table = pq.read_table(path)
        for name in features:
            place = table.schema.get_field_index(f"items.{name}")
            table = table.set_column(place, f"items.{name}", pa.array([[70, 71]], table.schema[place].type))
        pq.write_table(table, path)

    def join(self, feature, fit=None, definitions=None):
        plan = Plan(definitions or self.store.definitions(), [feature])
        joined = as_served.join(
            self.store, plan, self.rows, fit or self.store.live_fit(), self.store.workspace.log.head()
        )
        return columns.to_list(joined[feature], 3)


@pytest.fixture
def page(trained, regular):
    return Page(trained, regular)


def test_logged_values_are_used_and_the_rest_are_as_of_the_request(page):
    page.alter("impression_count")
    assert page.join("impression_count") == [71, 70, page.shown[1] + 3]
    # No model reads this one, so it is not logged.
    assert page.join("times_shown_30d") == [*page.shown, page.shown[1] + 3]


def test_the_log_gives_the_bits_and_shapes_that_the_join_would(page):
    store, rows = page.store, page.rows[:2]
    plan = Plan(store.definitions(), store.models.load().manifest.features)
    logged = as_served.join(store, plan, rows, store.live_fit(), store.workspace.log.head())
    at = served.requests(store.workspace)["timestamp"].cast(pa.int64())[0].as_py()
    joined = store.join(plan, rows.columns | {"event_timestamp": columns.times([at, at])}, store.live_fit())
    for name, column in joined.items():
        assert logged[name].shape[1:] == column.shape[1:], name
        assert columns.to_arrow(logged[name]) == columns.to_arrow(columns.broadcast(column, 2)), name


def test_a_value_of_another_fit_or_definition_is_recomputed(page):
    page.alter("impression_count_norm", "video_watches_1d")
    fit = page.store.live_fit()
    assert page.join("impression_count_norm", replace(fit, vocabularies={}))[:2] == [71, 70]
    other = fit.distributions | {"impression_count_distribution": Distribution.of(np.array([-1, 1000]))}
    assert page.join("impression_count_norm", replace(fit, distributions=other)) == [0.5] * 3

    assert page.join("video_watches_1d")[:2] == [71, 70]
    text = (
        page.store.definitions()
        .model_dump_json()
        .replace('"watch_threshold_seconds":3.0', '"watch_threshold_seconds":1e9')
    )
    assert (
        page.join("video_watches_1d", definitions=type(page.store.definitions()).model_validate_json(text)) == [0] * 3
    )


def test_a_request_with_defaults_is_completed_as_for_a_user_with_no_history(page):
    page.alter("impression_count")
    (path,) = served.files(page.store.workspace)
    path.rename(path.with_name(path.stem + served.DEFAULTS))
    assert page.join("impression_count")[:2] == [71, 70]
    assert [len(times) > 0 for times in page.join("watched_at")] == [False, False, True]


def test_values_served_from_an_import_that_was_undone_are_not_learned(trained, regular, site):
    wrong = site.events.filter(pc.field("user_id") == regular).drop_columns(["request_id", "received_at"])
    position = import_rows(trained, "events", wrong).position
    page = Page(trained, regular)
    polluted = page.join("user_impressions_30d")
    undo_import(trained, position)
    assert page.join("user_impressions_30d") == [polluted[2] - (polluted[0] // 2)] * 3
