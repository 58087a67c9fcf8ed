"""The rows that callers pass, and the shapes in which answers come back."""

import shutil

import numpy as np
import pandas as pd
import pytest
from feast.online_response import OnlineResponse
from feast.protos.feast.serving.ServingService_pb2 import FieldStatus
from helpers import HOUR, SECOND, Site, T, event

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.fit import Distribution, Embedding, Fit
from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.workspace import Workspace

COUNT = "user_video:impression_count"
RECENCY = "watch_recency:seconds_since_channel_watch"
AT = T + HOUR
KNOWN = {"user_id": "a", "video_id": "v", "event_timestamp": AT}
UNKNOWN = {"user_id": "nobody", "video_id": "nothing", "event_timestamp": AT}


@pytest.fixture
def site(site):
    published = (T - HOUR).isoformat()
    video = {"channel_id": "c", "language": "EN", "tags": ["x"], "duration_seconds": 9, "published_at": published}
    site.add({"video_id": "v", **video}, table="videos")
    site.add({"user_id": "a", "language": " zh ", "region": "east", "age": 30}, table="users")
    shown = [event("impression", T + n * SECOND, user) for user, times in (("a", 1), ("c", 3)) for n in range(times)]
    site.add(*shown, event("watch", T, "a", watch_seconds=10))
    return site


@pytest.fixture
def fit_version(site):
    languages = Embedding(Vocabulary(["en", "zh"]), np.array([[1] * 8, [0.5] * 8], np.float32))
    counts = Distribution.of(np.array([0, 1, 1, 3]))
    return Fit({"impression_count_distribution": counts}, {"language/8": languages}).publish(site.workspace.fits)


def test_rows_keep_their_order_and_their_repeats(site):
    rows = [{"user_id": user, "video_id": "v"} for user in ("c", "nobody", "a", "c")]
    assert site.both([COUNT], rows, AT) == {"impression_count": [3, 0, 1, 3]}


def test_each_row_is_answered_as_of_its_own_time(site):
    rows = [{"user_id": "c", "video_id": "v", "event_timestamp": T + n * SECOND} for n in (2, 0, 9, 1)]
    assert site.offline([COUNT], rows).to_df()["impression_count"].tolist() == [2, 0, 3, 1]
    assert site.feast.get_online_features([COUNT], rows).to_dict()["impression_count"] == [2, 0, 3, 1]


@pytest.mark.parametrize("ids", [("1", "11"), (1, 11), (1.0, 11.0), (1, "11")])
def test_pairs_with_the_same_digits_stay_apart_however_ids_are_typed(site, ids):
    site.add(event("impression", T, "1", "11"), *(event("impression", T + n * SECOND, "11", "1") for n in (0, 1)))
    rows = [{"user_id": user, "video_id": video} for user, video in (ids, ids[::-1])]
    assert site.both([COUNT], rows, AT) == {"impression_count": [1, 2]}


@pytest.mark.parametrize("user", [None, pd.NA, "", "x" * 1000], ids=["none", "na", "empty", "long"])
def test_an_id_that_nobody_can_have_is_unknown(site, user):
    rows = [{"user_id": user, "video_id": "v"}, {"user_id": "c", "video_id": "v"}]
    assert site.both([COUNT], rows, AT) == {"impression_count": [0, 3]}


def test_queries_and_chinese_give_usable_tokens(site):
    site.add(event("search", T, video=None, query="猫咪 Funny-CATS!"), event("search", T - HOUR, query="Été"))
    assert site.value("user_history:search_tokens", AT) == ["été", "猫", "咪", "funny", "cats"]


def test_types_and_values_do_not_depend_on_the_path_or_the_batch(site):
    service = site.feast.get_feature_service("ranking")
    # Offline, Feast also asks for the inputs of transforms.
    names = [field.name for view in service.feature_view_projections for field in view.features]
    together = site.offline(service, [KNOWN, UNKNOWN]).to_arrow().select(names)
    assert together.select(["seconds_since_channel_watch", "region", "tags", "user_clicks_30d"]).to_pydict() == {
        "seconds_since_channel_watch": [3600, None],
        "region": ["east", None],
        "tags": [["x"], []],
        "user_clicks_30d": [0, 0],
    }
    for rows, expected in ([KNOWN, UNKNOWN], together), ([KNOWN], together[:1]), ([UNKNOWN], together[1:]):
        online = site.online(service, rows)
        assert online.to_arrow().select(names) == expected
        assert {name: online.to_dict()[name] for name in names} == expected.to_pydict()
        assert {name: OnlineResponse(online.proto).to_dict()[name] for name in names} == expected.to_pydict()
        assert online.to_df()[names].dtypes.equals(together.to_pandas().dtypes)
    pd.testing.assert_frame_equal(site.offline(service, [UNKNOWN]).to_df()[names], online.to_df()[names])


def test_the_protocol_buffer_marks_what_is_missing(site):
    result = site.online(["video_attributes:published_at"], [KNOWN, UNKNOWN]).proto.results[-1]
    assert list(result.statuses) == [FieldStatus.PRESENT, FieldStatus.NOT_FOUND]
    assert result.values[0].unix_timestamp_val == (T - HOUR).timestamp()


def test_an_empty_frame_gives_no_rows_of_the_usual_types(site):
    service = site.feast.get_feature_service("ranking")
    empty = site.offline(service, pd.DataFrame([KNOWN])[:0]).to_arrow().drop_columns(list(KNOWN))
    assert empty == site.offline(service, [KNOWN]).to_arrow().drop_columns(list(KNOWN))[:0]


def test_empty_columns_give_a_protocol_buffer_of_no_rows(site):
    online = site.feast.get_online_features(["video_activity:video_watches"], {"video_id": []})
    assert OnlineResponse(online.proto).to_dict() == online.to_dict() == {"video_id": [], "video_watches": []}


def test_full_feature_names_carry_the_view(site):
    for ask in site.offline, site.online:
        table = ask([COUNT], [KNOWN], full_feature_names=True).to_arrow()
        assert table["user_video__impression_count"].to_pylist() == [1]


def test_a_given_channel_replaces_the_lookup_in_its_own_row_only(site):
    rows = [{"video_id": "v", "channel_id": "other"}, {"video_id": "nothing", "channel_id": "c"}, {"video_id": "v"}]
    rows = [row | {"user_id": "a"} for row in rows]
    assert site.both([RECENCY], rows, AT) == {"seconds_since_channel_watch": [None, 3600, 3600]}


def test_a_given_language_is_read_as_an_imported_one_is(site, fit_version):
    rows = [{"language": language, "fit_version": fit_version} for language in ("en", "EN", " en ", "fr")]
    (vectors,) = site.both(["video_language:video_language_embedding"], rows, AT).values()
    assert vectors == [[1] * 8] * 3 + [None]


def test_fitted_features_are_missing_until_a_fit_is_named(site, fit_version):
    refs = [f"{COUNT}_norm", f"{COUNT}_norm_sq", "language_match:language_affinity"]
    rows = [{"user_id": user, "video_id": "v"} for user in ("nobody", "a", "c")]
    for unnamed in {}, {"fit_version": None}:
        assert list(site.both(refs, [row | unnamed for row in rows], AT).values()) == [[None] * 3] * 3
    assert site.both(refs, [row | {"fit_version": fit_version} for row in rows], AT) == {
        "impression_count_norm": [0, 0.25, 0.75],
        "impression_count_norm_sq": [0, 0.0625, 0.5625],
        "language_affinity": [None, 4, None],
    }


@pytest.mark.parametrize(
    ("feature", "rows", "message"),
    [
        (COUNT, [{"user_id": "a", "event_timestamp": AT}], "need the join key video_id"),
        (RECENCY, [{"user_id": "a", "event_timestamp": AT}], "need the join key channel_id or video_id"),
        (COUNT, [KNOWN, KNOWN | {"event_timestamp": None}], "has no event_timestamp"),
        (COUNT, [KNOWN | {"event_timestamp": "soon"}], "event_timestamp must hold time values"),
        (f"{COUNT}_norm", [KNOWN | {"fit_version": "../x"}], "no fit_version '../x'"),
        (f"{COUNT}_norm", [KNOWN | {"fit_version": version} for version in "ab"], "2 fit versions"),
    ],
)
def test_bad_rows_are_refused_alike_on_both_paths(site, feature, rows, message):
    for ask in site.offline, site.online:
        with pytest.raises(NextwatchError, match=message):
            ask([feature], rows).to_arrow()


def test_a_misspelt_feature_is_met_with_the_nearest_name(site):
    with pytest.raises(NextwatchError, match=f"Did you mean {COUNT}"):
        site.online(["user_video:impresion_count"], [KNOWN])


def test_a_workspace_can_be_moved(site, tmp_path):
    site.feast.materialize_incremental(site.now)
    moved = Site(Workspace(shutil.move(site.workspace.root, tmp_path / "it's [moved]")))
    moved.add(event("impression", T + 5 * SECOND, "a"))
    assert moved.value(COUNT, AT, user_id="a") == 2
    assert not site.workspace.root.exists()
