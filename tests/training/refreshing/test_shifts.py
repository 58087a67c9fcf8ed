import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from nextwatch.store.clock import DAY
from nextwatch.store.ingest import import_rows
from nextwatch.training.refreshing import days, shifts


def replaced(events, name, values):
    return events.set_column(events.schema.get_field_index(name), name, values)


def without_outcomes(events):
    return events.filter(pc.field("event") == "impression")


def remapped(events):
    ids = events["video_id"].drop_null().unique()
    other = ids.take(np.random.default_rng(0).permutation(len(ids)))
    return replaced(events, "video_id", other.take(pc.index_in(events["video_id"], ids)))


def with_bots(events):
    bots = [replaced(events, "user_id", pc.binary_join_element_wise(events["user_id"], n, "-")) for n in "ab"]
    return pa.concat_tables([events, *bots])


@pytest.mark.parametrize(
    ("spoil", "found"),
    [
        (pa.table, []),
        (without_outcomes, ["lost_watches"]),
        (remapped, ["watches_outlast_videos"]),
        (with_bots, ["flood"]),
    ],
)
def test_a_break_is_found_and_once_trusted_is_the_norm(world, spoil, found):
    day = world.pass_day(spoil)
    assert [finding.check for finding in shifts.findings(world.workspace, day)] == found
    if spoil is with_bots:
        assert not list(shifts.findings(world.workspace, world.pass_day(spoil)))


def test_mixed_up_videos_are_found_with_no_catalogue(workspace):
    """Video n is watched for n seconds, until the ids are turned round on the fifth day."""
    rows = [
        {"user_id": n, "video_id": 101 - n if day == 4 else n, "timestamp": (20_000 + day) * DAY, "watch_seconds": n}
        for day in range(5)
        for n in range(1, 101)
    ]
    import_rows(workspace, "events", rows)
    found = [[f.check for f in shifts.findings(workspace, days.of((20_000 + day) * DAY))] for day in (3, 4)]
    assert found == [[], ["mixed_up_videos"]]
