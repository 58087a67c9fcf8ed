import numpy as np

from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.models.inputs import Inputs
from nextwatch.training.fitting import co_watch_embedding, fit_vocabularies, frequent_terms
from nextwatch.training.samples import Samples


def test_languages_that_the_same_users_watch_are_close():
    users = Texts.of(["1", "1", "2", "2", "3", "4"])
    embedding = co_watch_embedding(users, [Texts.of(["es", "pt", "es", "pt", "ja", "ja"])], 8)
    es, pt, ja, unknown = embedding.lookup(Texts.of(["es", "pt", "ja", "xx"]))
    np.testing.assert_allclose([es @ pt, es @ ja, ja @ ja], [1, 0, 1], atol=1e-6)
    assert es.shape == (8,) and np.isnan(unknown).all()


def test_a_log_with_no_languages_has_no_embedding():
    assert co_watch_embedding(Texts.of(["1"]), [Texts.of([None])], 8) is None


def test_frequent_terms_are_counted_across_columns_and_ordered_the_same_way_every_time():
    columns = [Texts.of(["c", "b", "rare", None, None, None]), Texts.of(["a", "a", "b", "c", "c"])]
    assert frequent_terms(columns, least=2, most_terms=10).terms() == ["c", "a", "b"]


def test_a_word_that_only_one_user_searched_for_is_not_kept():
    rows = Samples({"user_id": Texts.of(list("aaab")), "words": Texts.of(["secret", "secret", "cats", "cats"])})
    assert fit_vocabularies(Inputs(texts={"words": "words"}), rows, 2, 10)["words"].terms() == ["cats"]
