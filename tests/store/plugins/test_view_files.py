"""Ordinary Feast feature views over a user's own Parquet file."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from feast import FeatureView, Field, FileSource
from feast.types import Array, Bool, Float32, Float64, Int64, String, UnixTimestamp
from helpers import DAY, HOUR, TICK, T

from nextwatch.store import clock, metadata
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts

QUALITY = "scores:quality"


def save(site, *rows):
    pq.write_table(pa.Table.from_pylist(list(rows)), site.workspace.feature_repo / "scores.parquet")


def declare(site, fields=None, entity="video", ttl=None, **source):
    source = FileSource(path="scores.parquet", timestamp_field="day", **source)
    fields = fields or [Field(name="quality", dtype=Float64)]
    entities = [site.feast.get_entity(entity)]
    site.feast.apply([FeatureView(name="scores", entities=entities, schema=fields, source=source, ttl=ttl)])


def row(day, quality, video="v", **more):
    return {"video_id": video, "day": day, "quality": quality, **more}


def test_a_row_holds_from_just_after_its_time_and_an_empty_later_one_replaces_it(site):
    save(site, row(T, 0.25), row(T + HOUR, 0.5), row(T + 2 * HOUR, None), row(T, 7.0, video="w"))
    declare(site)
    assert [site.past_value(QUALITY, at) for at in (T, T + TICK, T + HOUR + TICK)] == [None, 0.25, 0.5]
    assert [site.value(QUALITY, site.now, video_id=video) for video in ("v", "w", "x")] == [None, 7.0, None]


def test_the_ttl_holds_on_both_paths_to_the_microsecond(site):
    save(site, row(T, 0.25))
    declare(site, ttl=HOUR)
    assert [site.value(QUALITY, at) for at in (T + HOUR, T + HOUR + TICK)] == [0.25, None]


def test_every_type_is_the_same_on_both_paths(site):
    values = {"third": 1 / 3, "views": 12, "safe": True, "rating": "'; PG", "cut_at": T + TICK}
    lists = {"look": [0.1, -2.0], "cast": ["a, b", '"c"']}
    save(site, {"video_id": 7, "day": T} | values | lists, {"video_id": 8, "day": T})
    dtypes = dict(zip(values, [Float32, Int64, Bool, String, UnixTimestamp], strict=True))
    fields = [Field(name=name, dtype=dtype) for name, dtype in dtypes.items()]
    fields += [
        Field(name="look", dtype=Array(Float32), vector_length=2),
        Field(name="cast", dtype=Array(String), vector_length=3),
    ]
    declare(site, fields)
    assert site.both([f"scores:{field.name}" for field in fields], [{"video_id": 7}, {"video_id": "8"}], site.now) == {
        "third": [float(np.float32(1 / 3)), None],
        "views": [12, None],
        "safe": [1, None],
        "rating": ["'; PG", None],
        "cut_at": [T + TICK, None],
        "look": [[float(np.float32(0.1)), -2.0], None],
        "cast": [lists["cast"], []],
    }


def test_a_channels_value_is_found_from_the_video_under_the_files_own_names(site):
    site.add({"video_id": "v", "channel_id": "c"}, table="videos")
    save(
        site,
        *(
            {"author": "c", "day": T, "score": score, "made": T + hours * HOUR}
            for score, hours in [(1.0, 1), (2.0, 3), (3.0, 2)]
        ),
    )
    names = {"author": "channel_id", "score": "quality"}
    declare(site, entity="channel", field_mapping=names, created_timestamp_column="made")
    assert site.value(QUALITY, site.now) == 2.0


def test_late_and_corrected_rows_load_and_a_past_snapshot_stays_as_it_was(site):
    save(site, row(T, 1.0))
    declare(site)
    store, before = FeatureStore(site.workspace), site.workspace.log.head()
    for quality in (2.0, 1.0, 3.0):
        save(site, row(T, quality), row(T - DAY, 9.0, video="late"))
        site.feast.materialize_incremental(site.now)
        assert site.online([QUALITY], [{"video_id": "v"}, {"video_id": "late"}]).to_dict()["quality"] == [quality, 9.0]
    site.feast.materialize_incremental(site.now)
    assert site.workspace.log.head() == before + 3

    rows = {"video_id": Texts.of(["v"]), "event_timestamp": columns.times(clock.now())}
    assert store.join(store.plan(store.definitions(), [QUALITY]), rows, Fit(), before)["quality"].tolist() == [1.0]


def test_training_does_not_see_a_row_before_the_service_did(site):
    metadata.set_fact(site.workspace.database, "first_request_at", str(clock.to_micros(T)))
    save(site, row(T + HOUR, 1.0), row(T + 2 * DAY, 2.0))
    declare(site)
    assert (site.past_value(QUALITY, T + 2 * HOUR), site.value(QUALITY, site.now + TICK)) == (None, 1.0)
    site.now += 2 * DAY
    assert site.value(QUALITY, site.now + TICK) == 2.0


@pytest.mark.parametrize(
    ("rows", "message"),
    [([{"video_id": "v", "day": T}], "scores cannot read.*quality"), ([row(T, 1.0), row(None, 2.0)], "have no day")],
)
def test_a_file_that_cannot_be_read_is_refused_before_anything_is_applied(site, rows, message):
    save(site, *rows)
    with pytest.raises(NextwatchError, match=message):
        declare(site)
    assert "quality" not in FeatureStore(site.workspace).definitions().view_of
