import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nextwatch.store.features.vocabulary import ABSENT, Texts, Vocabulary

batches = st.lists(st.lists(st.sampled_from(["7", "007", "", "NA", "猫", "a", "b"])), max_size=6)


def test_an_unknown_text_is_absent_and_not_its_neighbour():
    vocabulary = Vocabulary(["1", "2", "3", "5", "2"])
    codes = vocabulary.encode(["5", "4", None, "1"])
    assert codes.tolist() == [3, ABSENT, ABSENT, 0]
    assert vocabulary.decode(codes).tolist() == ["5", None, None, "1"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(batches, batches, st.lists(st.booleans(), min_size=6, max_size=6))
def test_translation_stays_right_in_either_direction_as_both_vocabularies_grow(ours, theirs, are_back):
    first, second = Vocabulary(), Vocabulary()
    for own, other, is_back in zip(ours, theirs, are_back, strict=False):
        first.add(own)
        second.add(other)
        source, target = (second, first) if is_back else (first, second)
        texts = [*source.terms(), None]
        expected = [target.terms().index(text) if text in target.terms() else ABSENT for text in texts]
        assert Texts(source.encode(texts), source).codes_in(target).tolist() == expected


def test_the_way_back_looks_up_no_text_again_unless_one_was_replaced(monkeypatch):
    first, second, looked_up = Vocabulary("abc"), Vocabulary("cxa"), []
    codes = np.array([0, 1, 2, ABSENT], np.int32)
    assert first.translate(codes, second).tolist() == [2, ABSENT, 0, ABSENT]
    encode = Vocabulary.encode
    monkeypatch.setattr(Vocabulary, "encode", lambda self, terms: looked_up.extend(terms) or encode(self, terms))
    assert (second.translate(codes, first).tolist(), looked_up) == ([2, ABSENT, 0, ABSENT], [])
    second.replace({1: "b"})
    assert second.translate(codes, first).tolist() == first.translate(codes, second).tolist() == [2, 1, 0, ABSENT]


def test_a_hash_belongs_to_the_text_and_not_to_its_code():
    forward = Vocabulary(["a", "b"]).hashes(np.array([0, 1, ABSENT], np.int32)).tolist()
    backward = Vocabulary(["b", "a"]).hashes(np.array([1, 0, ABSENT], np.int32)).tolist()
    assert forward == backward
    assert len(set(forward)) == 3
    assert forward[-1] == 0
