import numpy as np

from nextwatch.serving.retrieval.blocks import Blocks


def test_a_tenth_of_the_blocks_hold_most_of_the_nearest():
    random = np.random.default_rng(0)
    topics = random.normal(size=(40, 16))
    vectors = (random.choice(topics, 20_000) + 0.3 * random.normal(size=(20_000, 16))).astype(np.float32)
    blocks = Blocks(vectors, np.arange(len(vectors)))
    queries = random.normal(size=(20, 16)).astype(np.float32)
    assert np.mean([np.isin(np.argsort(vectors @ -q)[:100], blocks.shortlist(q, 2000)) for q in queries]) > 0.95
    assert sorted(blocks.shortlist(queries[0], 10**6)) == list(range(20_000))


def test_equal_vectors_still_make_small_blocks_and_none_make_none():
    vectors = np.ones((5000, 4), np.float32)
    assert 500 <= len(Blocks(vectors, np.arange(5000)).shortlist(vectors[0], 500)) < 600
    assert not len(Blocks(vectors, np.arange(0)).shortlist(vectors[0], 500))
