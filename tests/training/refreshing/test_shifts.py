import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from nextwatch.training.refreshing import shifts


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
    [(pa.table, []), (without_outcomes, ["lost_watches"]), (remapped, ["mixed_up_videos"]), (with_bots, ["flood"])],
)
def test_a_break_is_found_and_once_trusted_is_the_norm(world, spoil, found):
    day = world.pass_day(spoil)
    assert [finding.check for finding in shifts.findings(world.workspace, day)] == found
    if spoil is with_bots:
        assert not list(shifts.findings(world.workspace, world.pass_day(spoil)))
