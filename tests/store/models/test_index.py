import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from nextwatch.store.errors import NextwatchError
from nextwatch.store.models.index import Exact, IndexSettings, build_index, tuning
from nextwatch.store.models.index.approximate import depth_for
from nextwatch.store.models.index.base import Effort

VIDEOS, WIDTH = 24_000, 16


def site(videos, users):
    """Topics, lengths with a long tail, and a bias."""
    random = np.random.default_rng(0)
    topics = random.normal(size=(30, WIDTH))
    near = [topics[random.integers(30, size=n)] + 0.5 * random.normal(size=(n, WIDTH)) for n in (videos, users)]
    near[0] *= random.lognormal(-1.5, 0.4, (videos, 1))
    return np.c_[near[0], random.exponential(size=videos)].astype("f4"), np.c_[near[1], np.ones(users)].astype("f4")


@pytest.fixture(scope="module")
def vectors():
    videos, users = site(VIDEOS, 500)
    return videos, users[:400], users[400:]


@pytest.fixture(scope="module", params=["exact", "faiss", "lsh"])
def index(request, vectors):
    index = build_index(*vectors[:2], IndexSettings(kind=request.param))
    assert index.spec.kind == request.param
    return index


def found_share(index, videos, queries, count):
    true = np.argsort(-queries.astype(float) @ videos.T)[:, :count]
    return np.mean([np.isin(rows, index.search(query, count)) for query, rows in zip(queries, true, strict=True)])


def test_recall_holds_for_unseen_users_and_for_similar_videos(index, vectors):
    videos, _, unseen = vectors
    recall = found_share(index, videos, unseen, 500)
    assert recall >= 0.96
    assert found_share(index, videos, unseen[:30], 50) >= 0.95
    assert found_share(index, videos, unseen[:30], 2000) >= 0.95
    seeds = videos[[index.search(user, 100)[-1] for user in unseen]] * np.float32([1] * WIDTH + [0])
    assert found_share(index, videos, seeds, 150) >= 0.87
    if index.spec.kind != "exact":
        assert recall < 1 and index.spec.users.recall == pytest.approx(recall, abs=0.015)
        assert index.spec.users.recall >= 0.97 and index.spec.users.shortlist < VIDEOS / 5


@pytest.mark.parametrize("count", [0, 1, 149, 500, 2300, 9000, VIDEOS, VIDEOS * 4])
def test_any_count_gives_distinct_rows_in_order_of_exact_score(index, vectors, count):
    videos, _, unseen = vectors
    for query in (unseen[0], -unseen[1], unseen[2] * np.float32([0] * WIDTH + [1]), unseen[3] * 0):
        rows = index.search(query, count)
        assert len(set(rows)) == len(rows) == min(count, VIDEOS) and (rows >= 0).all()
        assert (np.diff(videos[rows].astype(float) @ query) < 1e-5).all()


def test_threads_and_a_second_build_give_the_same_answers(index, vectors):
    videos, users, unseen = vectors
    again = build_index(videos, users, IndexSettings(kind=index.spec.kind))
    asked = [(query, count) for query in unseen for count in (20, 1500)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda question: again.search(*question), asked))
    assert all(np.array_equal(rows, index.search(*question)) for rows, question in zip(answers, asked, strict=True))


@pytest.mark.parametrize("kind", ["faiss", "lsh"])
def test_videos_that_share_a_vector_are_no_obstacle(kind):
    videos, users = site(4000, 60)
    videos[100:] = 0
    index = build_index(videos, users, IndexSettings(kind=kind))
    assert index.spec.users.recall >= 0.97 and len(set(index.search(users[0], 500))) == 500


def test_auto_goes_by_size_and_too_little_to_tune_on_is_exact(vectors, caplog):
    videos, users, _ = vectors
    assert build_index(videos, users[:40], IndexSettings()).spec.kind == "faiss"
    assert build_index(videos[:5000], users, IndexSettings()).spec.kind == "exact" and "exact" not in caplog.text
    for few in [(videos[:300], users), (videos, users[:1].repeat(100, axis=0))]:
        assert build_index(*few, IndexSettings(kind="faiss")).spec.kind == "exact"
    assert caplog.text.count("The index is exact") == 2
    with pytest.raises(NextwatchError, match="recall"):
        IndexSettings.parse({"recall": 95})


def test_a_bias_alone_is_ordered_once():
    index = build_index(np.float32([[1], [3], [2], [3]]), np.ones((50, 1), "f4"), IndexSettings(kind="faiss"))
    assert isinstance(index, Exact)
    assert index.search(np.float32([1]), 3).tolist() == [1, 3, 2]
    assert index.search(np.float32([-1]), 2).tolist() == [0, 2]


def test_depth_leaves_a_margin_when_queries_differ():
    alike = np.tile([0, 1, 2, 9], (4, 1))
    assert [depth_for(alike, misses) for misses in (0, 0.25, 0.5)] == [10, 3, 2]
    # At depth 3 they miss a quarter on average, but other queries could well miss more.
    assert depth_for(np.array([[0, 1, 2, 2], [0, 1, 9, 9]] * 2), 0.25) == 10


def test_a_sketch_that_never_reaches_the_target_is_not_used(vectors):
    class Blind:
        def shortlist(self, query, size, probes):
            return np.arange(size)

        def tune(self, videos, queries, wanted, misses):
            return Effort(count=10, shortlist=20)

    assert tuning.tuned(vectors[0], Blind(), vectors[2], 10, 0.9) == Effort(count=10, shortlist=VIDEOS, recall=1)


SEARCHING = """
import os, sys, threading
import numpy as np
from nextwatch.store.models.index import IndexSettings, build_index
assert "faiss" not in sys.modules
import torch

threads = torch.get_num_threads()
videos, users = np.load(sys.argv[1]).values()
torch.ones(2**20).sum()
indexes = [build_index(videos, users, IndexSettings(kind=kind)) for kind in ("faiss", "lsh", "exact")]
assert torch.ones(2**20).sum() == 2**20 and torch.get_num_threads() == threads

def search():
    before = len(os.listdir("/proc/self/task"))
    [index.search(users[0], count) for index in indexes for count in (10, 500, 5000)]
    print(len(os.listdir("/proc/self/task")) - before)

threading.Thread(target=search).start()
"""


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="Threads are counted in /proc")
def test_faiss_loads_late_beside_torch_and_a_search_starts_no_thread(vectors, tmp_path):
    np.savez(tmp_path / "vectors.npz", vectors[0], vectors[1][:40])
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    command = [sys.executable, "-c", SEARCHING, tmp_path / "vectors.npz"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("0\n", "")
