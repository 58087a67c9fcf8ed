import io

import numpy as np
import pytest

from nextwatch.store.features.vocabulary import Texts
from nextwatch.training.frequency import StreamingFrequency


def test_the_update_worked_by_hand():
    frequency = StreamingFrequency(buckets=1000, hashes=2, rate=0.5, initial_gap=10)
    assert frequency.update(np.array([7])) == pytest.approx([1 / 5.5])
    frequency.update(np.array([8]))
    assert frequency.update(np.array([7, 8])) == pytest.approx([1 / 3.75, 1 / 3.5])
    assert frequency.probability(np.array([7, 9])) == pytest.approx([1 / 3.75, 1 / 10])


def test_a_bucket_that_is_hit_twice_in_a_step_is_never_more_than_certain():
    frequency = StreamingFrequency(buckets=1, hashes=1, rate=1, initial_gap=10)
    assert frequency.update(np.array([1, 2, 2])).tolist() == [1, 1, 1]


def test_more_hashes_suffer_less_from_collisions_in_the_same_memory():
    chances, errors = np.linspace(0.02, 0.4, 200), []
    for hashes in (1, 4):
        frequency, rng = StreamingFrequency(1000, hashes, 0.02, 10), np.random.default_rng(0)
        for _ in range(2000):
            frequency.update(np.flatnonzero(rng.random(200) < chances))
        errors.append(np.abs(frequency.probability(np.arange(200)) - chances).sum() / chances.sum())
    assert errors[1] < 0.7 * errors[0]
    assert errors[1] < 0.15


def test_a_checkpoint_carries_on_under_another_vocabulary():
    def ids(*videos):
        texts = Texts.of(videos)
        return texts.vocabulary.hashes(texts.codes)

    first, second = (StreamingFrequency(100, 2, 0.1, 10) for _ in range(2))
    for _ in range(5):
        first.update(ids("a", "b"))
    file = io.BytesIO()
    np.savez(file, **first.state())
    second.restore(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
    new, b = second.update(ids("new", "b"))
    assert [b, new] == first.update(ids("b", "new")).tolist()
    assert b > new
