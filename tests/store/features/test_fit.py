import numpy as np
import pytest

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features.fit import MAX_KNOTS, Distribution, Embedding, Fit
from nextwatch.store.features.vocabulary import Texts, Vocabulary


def test_the_share_counts_values_strictly_below_and_leaves_missing_ones_out():
    distribution = Distribution.of(np.array([5, 1, np.nan, 1, 2]))
    shares = distribution.share_below(np.array([0, 1, 1.5, 2, 5, 6, np.nan]))
    np.testing.assert_array_equal(shares, [0, 0, 0.5, 0.5, 0.75, 1, np.nan])


def test_nothing_to_fit_on_gives_missing_shares():
    assert np.isnan(Distribution.of(np.array([np.nan])).share_below(np.array([1.0]))).all()


def test_many_distinct_values_are_right_to_one_knot():
    random = np.random.default_rng(0)
    values = np.append(random.exponential(size=30_000), np.ones(10_000))
    asked = np.append(random.exponential(size=500), [1, np.nextafter(1, 2)])
    exact = (values < asked[:, None]).mean(axis=1)
    assert np.abs(Distribution.of(values).share_below(asked) - exact).max() <= 1 / MAX_KNOTS


def test_a_published_fit_loads_as_it_was_unless_damaged(tmp_path):
    embedding = Embedding(Vocabulary(["en", "zh"]), np.array([[0.1, 2], [3, 4]], np.float32))
    fit = Fit(
        {"d": Distribution.of(np.array([1, 2])), "empty": Distribution()}, {"e": embedding}, {"v": Vocabulary("ba")}
    )
    version = fit.publish(tmp_path)
    loaded = Fit.load(tmp_path, version)
    assert loaded.distributions["d"].share_below(np.array([2])).tolist() == [0.5]
    assert loaded.vocabularies["v"].terms() == ["b", "a"]
    vectors = loaded.embeddings["e"].lookup(Texts.of(["en", "fr"]))
    np.testing.assert_array_equal(vectors, np.array([[0.1, 2], [np.nan] * 2], np.float32), strict=True)
    assert loaded.publish(tmp_path) == version

    (tmp_path / f"{version}.parquet").write_bytes(b"PAR1")
    with pytest.raises(NextwatchError, match="damaged"):
        Fit.load(tmp_path, version)


def test_an_embedding_with_no_terms_knows_nothing(tmp_path):
    empty = Embedding(Vocabulary(), np.empty((0, 2), np.float32))
    assert np.isnan(empty.lookup(Texts.of(["en"]))).tolist() == [[True, True]]
    assert Fit.load(tmp_path, Fit(embeddings={"e": empty}).publish(tmp_path)).embeddings == {}
