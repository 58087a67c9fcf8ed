import numpy as np
import pyarrow as pa
import pytest
from helpers import DAY, HOUR, T

from nextwatch.store.ingest import import_files, import_rows

FEATURE = "video_vectors:title_vector"


def test_a_vector_keeps_its_direction_and_is_the_same_on_both_paths(site):
    given = np.random.default_rng(0).standard_normal((20, 64)) * np.logspace(-20, 20, 20)[:, None]
    ids = [f"v{n}" for n in range(20)]
    import_rows(site.workspace, "videos", pa.table({"video_id": ids, "title_vector": given.tolist()}))
    *stored, unknown = site.both([FEATURE], [{"video_id": video} for video in [*ids, "?"]], T + DAY)["title_vector"]
    assert np.array(stored) == pytest.approx(given / np.linalg.norm(given, axis=1, keepdims=True), abs=0.003)
    assert unknown is None


def test_each_way_to_write_a_list(site, tmp_path):
    numbers = ",".join(["3", "-4.0"] + ["0"] * 62)
    (tmp_path / "videos.csv").write_text(f'video_id,title_vector\nv,"[{numbers}]"\nw,"{{{numbers}}}"\n')
    import_files(site.workspace, "videos", tmp_path / "videos.csv")
    for video in "vw":
        assert site.value(FEATURE, T + DAY, video_id=video) == pytest.approx([0.6, -0.8] + [0] * 62, abs=0.002)


def test_an_unusable_vector_is_missing_and_replaces_the_last(site):
    unusable = [[1, 2], [0] * 64, [None] + [1] * 63, "[1e999" + ",1" * 63 + "]", "text"]
    videos = [{"video_id": video} for video in "vwxyz"]
    site.add(*(video | {"title_vector": [1] * 64} for video in videos), table="videos")
    later = [{"title_vector": vector, "received_at": T.isoformat()} for vector in unusable]
    site.add(*map(dict.__or__, videos, later), table="videos")
    assert site.both([FEATURE], videos, T + DAY) == {"title_vector": [None] * 5}
    assert site.past_value(FEATURE, T - HOUR) == [0.125] * 64
