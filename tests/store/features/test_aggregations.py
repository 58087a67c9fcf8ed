import numpy as np
import pyarrow as pa
import pytest

from nextwatch.store.features.aggregations import Max, Mean, Min, Sum, Window
from nextwatch.store.features.vocabulary import Vocabulary


def aggregate(aggregation, values):
    events, vocabulary = np.arange(len(values)), Vocabulary()
    parts = aggregation.split(events, pa.array(values, pa.float64()), vocabulary)
    folded = [
        fold.sweep(np.zeros_like(events), np.ones_like(events), part.value, 1)
        for fold, part in zip(aggregation.folds(), parts, strict=True)
    ]
    return aggregation.finish(np.hstack(folded), vocabulary).item()


@pytest.mark.parametrize(
    ("aggregation", "values", "expected"),
    [
        # As floats these add up to 0.6000000000000001 one way and 0.6 the other.
        (Sum("x"), [0.1, 0.2, 0.3], 0.6),
        (Sum("x"), [1e15, 0.25, -1e15], 0.25),
        (Mean("x"), [-1.5, 4], 1.25),
        (Max("x"), [-3, -1e-300, -2], -1e-300),
        (Min("x"), [1e300, -2, -1, 0], -2),
    ],
)
def test_the_value_is_exact_in_either_order(aggregation, values, expected):
    assert aggregate(aggregation, values) == aggregate(aggregation, values[::-1]) == expected


def test_a_sum_caps_a_value_too_large_for_an_integer():
    assert aggregate(Sum("x"), [1e300]) == 2**53
    assert aggregate(Sum("x"), [-1e300]) == -(2**53)


def test_both_paths_draw_a_windows_edge_in_the_same_place():
    window, happened = Window(length=100, tile=4), np.arange(-20, 20)
    for at in range(70, 130):
        assert ((at < window.expiry(happened)) == (happened >= window.oldest(at))).all()
