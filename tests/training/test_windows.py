import numpy as np
import pytest

from nextwatch.training.retrievers.windows import Windows

WIDTH = 6


def log(seed, *, orderly):
    """Watches in time order, with the history that each could see. Unless `orderly`, they tie, repeat and come late."""
    random, count = np.random.default_rng(seed), 300
    users = random.integers(5, size=count).astype(np.int32)
    times = np.arange(count) if orderly else np.sort(random.integers(150, size=count))
    known = times + (0 if orderly else random.choice([0, 0, 0, 4, 30], count))
    videos = random.integers(2, 5, count)
    items, gaps = np.zeros((count, WIDTH), np.int32), np.full((count, WIDTH), np.nan, np.float32)
    for row in range(count):
        seen = np.flatnonzero((users == users[row]) & (known < times[row]))[-WIDTH:]
        items[row, WIDTH - len(seen) :] = videos[seen]
        gaps[row, WIDTH - len(seen) + 1 :] = np.diff(times[seen])
    return users, items, gaps


@pytest.mark.parametrize("seed", range(5))
def test_every_label_is_trained_once_and_reads_only_the_end_of_its_own_history(seed):
    users, items, gaps = log(seed, orderly=False)
    trained = []
    for ends, length, rows, window, place in Windows(users, items, gaps).batches(40, np.random.default_rng(seed)):
        trained += rows.tolist()
        for row, end, seen in zip(rows, ends[window], place + 1, strict=True):
            assert users[row] == users[end] and seen > 0
            np.testing.assert_array_equal(items[end, -length:][:seen], items[row, -seen:])
            np.testing.assert_array_equal(gaps[end, -length:][1:seen], gaps[row, -seen:][1:])
    assert sorted(trained) == list(range(len(users)))


def test_labels_share_windows():
    users, items, gaps = log(0, orderly=True)
    assert len(Windows(users, items, gaps).ends(np.random.default_rng(0))) <= len(users) / WIDTH + 2 * 5
