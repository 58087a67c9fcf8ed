import numpy as np
import pytest

from nextwatch.training.word2vec import word2vec

pytest.importorskip("gensim", reason="needs the extra word2vec")


def test_terms_that_occur_together_get_like_vectors_and_others_none():
    rng = np.random.default_rng(0)
    sequences = (2 + rng.integers(0, 50, (600, 20)) + 50 * (np.arange(600)[:, None] % 2)).astype(np.int32)
    sequences[:, :2] = [0, 1]
    table = word2vec(sequences, 103, 16, seed=1)

    assert not table[[0, 1, 102]].any()
    unit = table[2:102] / np.linalg.norm(table[2:102], axis=1, keepdims=True)
    nearest = (unit @ unit.T - np.eye(100)).argmax(axis=1)
    assert (nearest // 50 == np.arange(100) // 50).all()
    assert (word2vec(sequences, 103, 16, seed=1) == table).all()


def test_nothing_but_padding_gives_zeros():
    assert not word2vec(np.zeros((3, 5), np.int32), 4, 8, seed=0).any()
