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
@given(batches, batches)
def test_translation_stays_right_as_both_vocabularies_grow(ours, theirs):
    source, target = Vocabulary(), Vocabulary()
    for own, other in zip(ours, theirs, strict=False):
        source.add(own)
        target.add(other)
        texts = [*source.terms(), None]
        expected = [target.terms().index(text) if text in target.terms() else ABSENT for text in texts]
        assert Texts(source.encode(texts), source).codes_in(target).tolist() == expected


def test_a_hash_belongs_to_the_text_and_not_to_its_code():
    forward = Vocabulary(["a", "b"]).hashes(np.array([0, 1, ABSENT], np.int32)).tolist()
    backward = Vocabulary(["b", "a"]).hashes(np.array([1, 0, ABSENT], np.int32)).tolist()
    assert forward == backward
    assert len(set(forward)) == 3
    assert forward[-1] == 0
