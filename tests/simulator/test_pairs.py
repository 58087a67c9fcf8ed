import numpy as np

from nextwatch.simulator.pairs import PairMap


def test_agrees_with_a_dict_through_growth_collisions_and_repeats():
    rng = np.random.default_rng(0)
    pairs, reference = PairMap(default=-7), {}
    for size in [0, 1, 500, 3000, 20, 9000]:
        left, right, values = rng.integers(150, size=(3, size))
        pairs.set(left, right, values)
        reference.update(zip(zip(left, right, strict=True), values, strict=True))

        left, right = rng.integers(160, size=(2, 3000))
        expected = [reference.get(pair, -7) for pair in zip(left, right, strict=True)]
        assert pairs.get(left, right).tolist() == expected
