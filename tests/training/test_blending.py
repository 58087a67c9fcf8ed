import numpy as np
import pytest

from nextwatch.store.features.vocabulary import Texts
from nextwatch.training.blending import blend_weights
from nextwatch.training.co_watching import co_watch_table
from nextwatch.training.samples import Samples


def choices(weights, lists, seed=0):
    random = np.random.default_rng(seed)
    terms = random.normal(size=(3, lists, 10))
    chosen = (np.tensordot(weights, terms, 1) + random.gumbel(size=(lists, 10))).argmax(axis=1)
    return terms.reshape(3, -1), np.repeat(np.arange(lists), 10), np.eye(10)[chosen].ravel()


@pytest.mark.parametrize("truth", [(0.7, 0, 0), (0.7, 0.5, 0), (0.3, 0, 1)])
def test_the_weights_are_found_and_a_term_that_adds_nothing_gets_none(truth):
    weights = np.array([blend_weights(*choices(truth, 500, seed)) for seed in range(30)])
    assert weights.mean(axis=0) == pytest.approx(truth, abs=0.04)
    # At two standard errors, noise passes about one time in forty.
    assert (weights > 0).mean(axis=0) == pytest.approx(np.sign(truth), abs=0.11)


def test_a_few_watches_leave_the_retrievers_order():
    assert blend_weights(*choices((0, 0, 5), 10)).tolist() == [1, 0, 0]


def test_co_watch_scores_by_hand_alone_and_in_a_batch():
    # b was watched after a twice, and c after b once.
    texts = Texts.of(["a", "b", "c", "new", None])
    a, b, c, new, none = range(5)
    columns = {"video_id": texts[[a, b, b, c]], "history": texts[np.array([[none], [a], [a], [b]])]}
    table = co_watch_table(Samples(columns | {"event_timestamp": np.arange(4)}), "history")

    histories = np.array([[none, a], [none, a], [none, b], [a, new], [none, none]])
    scores = table.scores(texts[histories], texts[[b, new, a, b, b]])
    shares = np.array([2 / 62, 0, 0.8 / 61.8, 2 / 62 * 0.8 / 1.8, 0])
    np.testing.assert_allclose(scores, np.log1p(shares / 3e-4), rtol=1e-3)
    assert table.scores(texts[histories[:1]], texts[[b, new]]).tolist() == scores[:2].tolist()
