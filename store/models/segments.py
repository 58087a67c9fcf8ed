"""Sending each row to its segment's ranker. It goes by an encoded input, so every path routes alike."""

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.features.vocabulary import Vocabulary
from nextwatch.store.models.heads import Heads, Prediction
from nextwatch.store.models.inputs import FIRST_TERM, NUMBERS, Batch, Inputs


def keys_of(batch: Batch, inputs: Inputs, feature: str) -> NDArray[np.float32]:
    """Each row's value of the feature, as a number."""
    if feature in inputs.texts:
        return np.broadcast_to(batch[feature][:, -1].astype(np.float32), len(batch[NUMBERS]))
    return batch[NUMBERS][:, inputs.column_of(feature)]


def value_of(key: float, inputs: Inputs, feature: str, vocabularies: dict[str, Vocabulary]) -> str | None:
    """What a key stands for; None for a value that is missing, or too rare to be in the vocabulary."""
    if feature not in inputs.texts:
        return str(int(key)) if np.isfinite(key) else None
    return vocabularies[inputs.texts[feature]].terms(int(key) - FIRST_TERM)[0] if key >= FIRST_TERM else None


def laid_over(shared: Prediction, heads: Heads, rows: NDArray[np.bool_], own: Prediction) -> Prediction:
    """`own` for its rows. The shared model keeps `hidden`, and gives any chance that the segment has no head for."""
    expected, chances = shared.expected.copy(), {name: chance.copy() for name, chance in shared.chances.items()}
    expected[rows] = own.expected
    for name in chances.keys() & own.chances.keys():
        chances[name][rows] = own.chances[name]
    return Prediction(expected, heads.score(expected, chances), chances, shared.hidden)
